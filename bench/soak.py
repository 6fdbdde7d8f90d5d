"""Soak test: python -m bench.soak [--turns N] [--devices N] [--seed N]

Devices stay connected over the WebSocket and MQTT, and take mixed turns over those and HTTP. Speech, the
store and the broker are real, and the LLMs are fakes. After each tenth of the turns, the counts of file
descriptors and tasks are read from the idle hub's metrics.
"""

import argparse
import itertools
import queue
import random
import re
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from bench.report import get_resident_mib, missed_targets, print_result
from tests.support.audio_samples import make_utterance, split_frames, synthesize_speech
from tests.support.daemon_process import DaemonProcess, DeviceCredentials, call_operation, wait_until
from tests.support.fake_servers import FakeCloud, FakeOllama, HttpStatus, make_tool_call
from tests.support.voice_clients import RECEIVE_TIMEOUT_SECONDS, MqttClient, TurnResponse, WebSocketClient

ROUNDS, CONCURRENCY = 10, 3
SCENARIO_WEIGHTS = {  # each is a `run_NAME` method of SimulatedDevice
    "command": 30, "chat": 20, "http": 15, "tools": 12, "tts": 8, "asr": 3,
    "cancellation": 3, "reminder": 3, "oversized": 2, "cloud_failure": 1, "reconnect": 3,
}  # fmt: skip
# The allowed growth of each median, from rounds 3 to 5 (caches are warm by then) to the last three.
MAX_GROWTH = {"Resident memory, MiB": 10, "Open descriptors": 4, "Tasks": 4}
SAMPLE_INTERVAL_SECONDS = 0.2  # RSS varies by tens of MiB within a voice turn, so it is sampled
COMMANDS = ("What time is it?", "What is {} times 7?", "What is on the shopping list?", "What day is it?")
CHAT = ("Tell me a joke about {} penguins", "Why is the sky blue?", "My favourite number is {}.")


class RepeatingScript(list):
    """A script that repeats its first reply indefinitely."""

    def pop(self, _):
        return self[0]


class TolerantOllama(FakeOllama):
    def handle_request(self, handler, raw, body):
        if body or handler.path != "/api/chat":  # a cancelled turn may disconnect before the body
            super().handle_request(handler, raw, body)


def build_cloud_reply(body):
    last = body["messages"][-1]
    if last["role"] == "tool":
        return ["It is noted."]
    if "broken" in last["content"]:
        return HttpStatus(400)
    return [make_tool_call("save_note", {"text": "The ladder is in the shed."})]


class SimulatedDevice:
    """A device whose scenarios raise AssertionError on failure."""

    numbers = itertools.count(1)

    def __init__(self, hub, device, client_class):
        self.hub, self.device, self._client_class = hub, device, client_class
        self.acknowledged, self.delivered = set(), set()
        self._connect()

    def _connect(self):
        self.connection = self._client_class(self.hub, self.device).disable_pacing()

    def _record_deliveries(self, text):
        self.delivered.update(re.findall(r"Reminder: parcel (\d+)", text))

    def _receive_response(self, turn):
        """Acknowledges any announcements that arrive during the turn."""
        response = TurnResponse()
        while not (response.messages and response.last_message["type"] in ("done", "error")):
            try:
                item = self.connection.receive_message(RECEIVE_TIMEOUT_SECONDS)
            except TimeoutError, queue.Empty:
                raise AssertionError(
                    f"{self._client_class.__name__} timed out after {response.messages}"
                ) from None
            if isinstance(item, bytes):
                response.packets.append(item)
            elif item["type"] == "announce":
                self._record_deliveries(item["text"])
                self.connection.send("ack", id=item["id"])
            elif item.get("turn", turn) == turn:  # the error for a rejected message has no turn id
                response.messages.append(item)
        self._record_deliveries(response.reply)
        return response

    def _run_turn(self, text, route, speak=False):
        turn = next(self.numbers)
        self.connection.send("text", text=text.format(turn), turn=turn, speak=speak)
        response = self._receive_response(turn)
        assert response.reply and response.last_message.get("route", route) == route, (
            text,
            response.messages,
        )
        return response

    def _run_successful_turn(self, *arguments, **options):
        response = self._run_turn(*arguments, **options)
        assert response.last_message["type"] == "done", (arguments, response.last_message)
        return response

    def run_command(self, rng):
        self._run_successful_turn(rng.choice(COMMANDS), "command")

    def run_chat(self, rng):
        self._run_successful_turn(rng.choice(CHAT), "chat")

    def run_http(self, rng):
        response = self.hub.post_chat(self.device, rng.choice(COMMANDS + CHAT).format(rng.randint(2, 99)))
        self._record_deliveries(response["choices"][0]["message"]["content"])
        assert "error" not in response["hearth"], response

    def run_tools(self, rng):
        self._run_successful_turn("Ask the cloud to note where Ingrid left the ladder", "tools")

    def run_cloud_failure(self, rng):
        self._run_turn("Ask the cloud about the broken gate", "tools")

    def run_tts(self, rng):
        assert self._run_successful_turn("Why is the sky blue?", "chat", speak=True).packets

    def run_asr(self, rng):
        self.connection.start(turn=next(self.numbers))
        self.connection.stream_audio(split_frames(make_utterance("What time is it?", 0.2), 3200))
        self.connection.stop()
        response = self._receive_response(self.connection.turn)
        assert response.transcript and response.packets, response.messages

    def run_cancellation(self, rng):
        self.connection.send("text", text="Tell me a joke", turn=(turn := next(self.numbers)))
        self.connection.send("cancel", turn=turn)
        self._receive_response(turn)

    def run_reminder(self, rng):
        number = next(self.numbers)
        assert (
            "I'll remind you"
            in self._run_successful_turn(f"Remind me in 2 seconds about parcel {number}", "command").reply
        )
        self.acknowledged.add(str(number))

    def run_oversized(self, rng):
        self.connection.send("text", text="x" * 9000, turn=(turn := next(self.numbers)), speak=False)
        assert self._receive_response(turn).last_message["code"] == "too_large"

    def run_reconnect(self, rng):
        self.run_command(rng)  # so that no announcement is dropped unread
        self.connection.close()
        self._connect()


def enroll_device(hub, index):
    """One device in ten is shared. Each of the others has its own person."""
    person = f"member {index}" if index % 10 else None
    return DeviceCredentials(**call_operation(hub, "add_device", name=f"device {index}", person=person))


def read_metrics(hub, token):
    text = hub.http.get("/metrics", headers={"Authorization": f"Bearer {token}"}).text
    totals = Counter()
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            totals[sample.name] += sample.value
    return totals


def run_scenarios(clients, count, rng):
    errors = []
    for scenario in rng.choices(list(SCENARIO_WEIGHTS), list(SCENARIO_WEIGHTS.values()), k=count):
        try:
            getattr(rng.choice(clients), f"run_{scenario}")(rng)
        except Exception as error:
            errors.append(f"{scenario}: {error!r}")
    return errors


def collect_reminders(clients, rng):
    """Return the number of acknowledged reminders that were never delivered."""
    deadline = time.monotonic() + RECEIVE_TIMEOUT_SECONDS
    # A shared device's reminder may be delivered to another shared device.
    acknowledged = set().union(*(client.acknowledged for client in clients))
    while lost := acknowledged.difference(*(client.delivered for client in clients)):
        if time.monotonic() > deadline:
            break
        time.sleep(0.5)
        for client in clients:
            if client.acknowledged & lost:
                client.run_command(rng)
    return len(lost)


def run_soak(directory, turns, devices, seed):
    """Return each round's samples, the final metrics, the errors, the lost reminder count and the log."""
    with ExitStack() as stack:
        model, cloud = TolerantOllama(), FakeCloud()
        cloud.script = RepeatingScript([build_cloud_reply])
        unlimited = {"requests_a_minute": 10**6, "daily_tokens": 10**12}
        hub = DaemonProcess(
            directory,
            fork=False,
            mqtt={"enabled": True},
            local={"url": model.url},
            cloud={"url": cloud.url} | unlimited,
            env={"OPENAI_API_KEY": "none"},
        )
        for callback in (model.close, cloud.close, hub.stop):
            stack.callback(callback)
        synthesize_speech("What time is it?")
        hub.start()
        enrolled = [enroll_device(hub, index) for index in range(devices)]
        token = call_operation(hub, "create_metrics_token")["token"]
        clients = [
            SimulatedDevice(hub, item, MqttClient if n % 4 == 3 else WebSocketClient)
            for n, item in enumerate(enrolled)
        ]
        stack.callback(lambda: [client.connection.close() for client in clients])
        executor = stack.enter_context(ThreadPoolExecutor(CONCURRENCY))
        rngs = [random.Random(f"{seed} {worker}") for worker in range(CONCURRENCY)]
        readings, errors, lost = [], [], 0
        for number in range(ROUNDS):
            count = turns * (number + 1) // ROUNDS - turns * number // ROUNDS
            futures = [
                executor.submit(
                    run_scenarios,
                    clients[index::CONCURRENCY],
                    len(range(index, count, CONCURRENCY)),
                    rngs[index],
                )
                for index in range(CONCURRENCY)
            ]
            resident = [get_resident_mib(hub.process.pid)]
            while wait(futures, SAMPLE_INTERVAL_SECONDS).not_done:
                resident.append(get_resident_mib(hub.process.pid))
            errors += [error for worker in futures for error in worker.result()]
            lost = collect_reminders(clients, rngs[0])
            for server in (model, cloud):
                del server.requests[:], server.raw_bodies[:], server.headers[:]
            last = wait_until(lambda: not (now := read_metrics(hub, token))["hearth_turns_running"] and now)
            samples = resident, [last["process_open_fds"]], [last["hearth_tasks"]]
            readings.append(dict(zip(MAX_GROWTH, samples, strict=True)))
            medians = (f"{name} {statistics.median(values):.0f}" for name, values in readings[-1].items())
            print(f"Round {number + 1}: {'; '.join(medians)}", flush=True)
    return readings, last, errors, lost, hub.log


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("turns", 10_000), ("devices", 200), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options, start_time = parser.parse_args(), time.monotonic()
    if options.devices < CONCURRENCY:
        parser.error(f"--devices must be at least {CONCURRENCY}")
    with tempfile.TemporaryDirectory() as directory:
        readings, last, errors, lost, log = run_soak(
            Path(directory), options.turns, options.devices, options.seed
        )
    counted = last["hearth_turns_total"] + last["hearth_turn_failures_total"]
    print_result("Turns sent; counted by the hub, with announcements", f"{options.turns}; {counted:.0f}")
    print_result("Duration", f"{time.monotonic() - start_time:.0f} s")
    live = last["hearth_connections"]
    print_result("Devices connected at the end", f"{live:.0f}", live == options.devices)
    print_result("Failed turns", len(errors), not errors)
    print(*(f"  {error[:300]}\n" for error in errors[:5]), sep="", end="")
    print_result("Reminders acknowledged and lost", lost, not lost)
    print_result("Crashes in the log", crashes := len(re.findall(r'(?m)^\S.*\n  File "', log)), not crashes)
    for name, allowed in MAX_GROWTH.items():
        early, late = (
            statistics.median(value for item in part for value in item[name])
            for part in (readings[2:5], readings[-3:])
        )
        print_result(f"{name}, from early to late", f"{early:.0f} to {late:.0f}", late - early <= allowed)
    print_result(
        "Peak resident memory, MiB", f"{max(max(item['Resident memory, MiB']) for item in readings):.0f}"
    )
    print_result("Store size", f"{last['hearth_store_bytes'] / 2**20:.1f} MiB")
    raise SystemExit(bool(missed_targets))


if __name__ == "__main__":
    main()
