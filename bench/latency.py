"""Turn latency, playback and resident memory."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import numpy as np

from bench.audio_clips import REQUESTS, load_human_clips, load_recordings, synthesize_clips, trim_silence
from bench.report import format_latency, get_resident_mib, print_result, print_speedup
from bench.systems_under_test import MEMORY_COUNT, measure_hearth_turn, run_pipecat
from tests.support.audio_samples import make_silence, make_utterance, synthesize_speech
from tests.support.daemon_process import DeviceCredentials, call_operation
from tests.support.fake_servers import FakeOllama
from tests.support.voice_clients import MqttClient, WebSocketClient

STAGES = ("asr", "route", "recall", "first_token", "first_words", "tts")
COMMANDS = [
    "What time is it?",
    "Add milk to the shopping list.",
    "Set a timer for twenty minutes.",
    "What is twelve times seven?",
    "Wake me up at seven tomorrow.",
    "What's on the shopping list?",
]
# Held out from tuning. More of them could be continued, and so get a longer silence timeout.
HELD_OUT_COMMANDS = [
    "Start a timer for eight minutes.",
    "How much time is left?",
    "Put carrots on the shopping list.",
    "Remind me to water the plants at six.",
    "What day is it?",
    "How many ounces are in two pounds?",
    "Set an alarm for half past six.",
    "Take carrots off the shopping list.",
    "Pause the timer.",
    "What is eighty divided by five?",
    "Which alarms do I have?",
    "Cancel the timer.",
]
STORY = "Tell me a story about a dragon in exactly five sentences."


def add_devices(hub, count, person=None):
    return [
        DeviceCredentials(
            **call_operation(hub, "add_device", name=f"d{n}", person=person and person.format(n))
        )
        for n in range(count)
    ]


def compare_latency(hub, pipecat, requests, modes):
    """Interleaves the systems' requests, so that both run under the same host load."""
    times, responses = {side: [] for side in ("pipecat", *modes)}, {mode: [] for mode in modes}
    devices = dict(zip(modes, add_devices(hub, len(modes), "owner"), strict=True))
    for mode in modes:  # one mode at a time, or the history would end with the same question
        with WebSocketClient(hub, devices[mode]).disable_pacing() as client:
            for clip in requests:
                if pipecat and mode == modes[0]:
                    times["pipecat"].append(pipecat.measure_turn(clip))
                    time.sleep(0.3)
                latency_ms, response = measure_hearth_turn(client, clip, mode)
                responses[mode].append(response)
                times[mode].append(latency_ms)
                time.sleep(0.3)
    if pipecat:
        answered = [latency_ms for latency_ms in times["pipecat"] if latency_ms]
        print_result(
            "Pipecat, end of speech to first audio",
            f"{format_latency(answered)}, {len(requests) - len(answered)} unanswered",
        )
        times["pipecat"] = answered
    return times, responses


def measure_chat(hub, data_directory, count):
    with run_pipecat() as pipecat:
        times, responses = compare_latency(hub, pipecat, synthesize_clips(REQUESTS[:count]), ("auto", "push"))
        print_speedup("Hearth, hands-free", times["auto"], times["pipecat"], 3)
        print_speedup("Hearth, from button release", times["push"], times["pipecat"], 4)
        report_stages(responses["push"])
        print_result(
            "  turns off the chat route, or cut off",
            sum(
                response.last_message.get("route") != "chat" or latency_ms < 0
                for response, latency_ms in zip(responses["auto"], times["auto"], strict=True)
            ),
        )
        print_result(
            "  turns 1 to 5, and 18 to 22, of that conversation",
            f"{np.median(times['auto'][:5]):.0f} ms, {np.median(times['auto'][17:22] or [np.nan]):.0f} ms",
        )
        print_result("Pipecat's resident memory", f"{get_resident_mib(pipecat.process.pid):.0f} MiB")


def measure_read_speech(hub, data_directory, count):
    """Read statements, which get a longer silence timeout than questions."""
    with run_pipecat() as pipecat:
        times, _ = compare_latency(hub, pipecat, load_human_clips(data_directory)[: count // 3], ("auto",))
    complete = [latency_ms for latency_ms in times["auto"] if latency_ms > 0]
    ratio = np.median(times["pipecat"]) / np.median(complete)
    print_result(
        "Hearth, hands-free, human readers",
        f"{format_latency(complete)}: {ratio:.1f}x faster, {len(times['auto']) - len(complete)} cut off",
    )


def measure_commands(hub, data_directory, count):
    """The human recordings that parse as commands, and as many synthetic ones."""
    recorded = load_recordings(data_directory, "commands")
    routes = hub.run("explain", "--json", input="\n".join(text for _, text in recorded)).stdout.splitlines()
    requests = [
        trim_silence(row[0])
        for row, line in zip(recorded, routes, strict=True)
        if json.loads(line)["command"]
    ]
    requests += synthesize_clips(COMMANDS[: len(requests)])
    with run_pipecat() as pipecat:
        for name, audio in (
            ("commands", requests),
            ("held-out commands", synthesize_clips(HELD_OUT_COMMANDS)),
        ):
            times, responses = compare_latency(hub, pipecat, audio, ("auto", "push"))
            for mode, target in (("auto", 4), ("push", 8)):
                ratio = np.median(times["pipecat"]) / np.median(times[mode])
                misrouted_count = sum(
                    response.last_message.get("route") != "command" for response in responses[mode]
                )
                summary = f"{format_latency(times[mode])}: {ratio:.1f}x faster, {misrouted_count} misrouted"
                print_result(f"Hearth, {name}, {mode}", summary, ratio >= target)
            for entry_type in ("timers", "alarms", "reminders"):
                hub.get_reply(hub.owner_device, f"cancel all {entry_type}")


def measure_stages(hub, data_directory, count):
    """Hearth only, for quick comparisons."""
    times, responses = compare_latency(hub, None, synthesize_clips(REQUESTS[:count]), ("auto", "push"))
    for mode in responses:
        print_result(f"Hearth, {mode}", format_latency(times[mode]))
        report_stages(responses[mode])


def report_stages(responses):
    timings = [
        response.last_message["timings"]
        for response in responses
        if response.last_message.get("route") == "chat"
    ]
    print_result(
        "  by stage, median ms",
        ", ".join(f"{stage} {np.median([timing[stage] for timing in timings]):.0f}" for stage in STAGES),
    )


def measure_per_token_tts(hub, data_directory, count):
    with run_pipecat(per_token_tts=True) as pipecat:
        times = [pipecat.measure_turn(clip) for clip in synthesize_clips(REQUESTS[:count:4])]
    print_result(
        "Pipecat with per-token TTS, which splits words",
        format_latency([latency_ms for latency_ms in times if latency_ms]),
    )


def measure_long_speech(hub, data_directory, count):
    readings = [trim_silence(samples) for samples, _ in load_recordings(data_directory, "librispeech")]
    with WebSocketClient(hub, hub.owner_device).disable_pacing() as client:
        for seconds in (5, 10, 20, 30):
            times = []
            for start in (0, 25):
                speech = np.concatenate(
                    [np.concatenate([part, make_silence(0.3)]) for part in readings[start:]]
                )
                question = synthesize_speech("What do you make of that?")
                times.append(
                    measure_hearth_turn(
                        client, np.concatenate([speech[: seconds * 16000 - len(question)], question]), "push"
                    )[0]
                )
            print_result(
                f"From button release, after {seconds} s of speech", f"median {np.median(times):.0f} ms (n=2)"
            )


def measure_playback(hub, data_directory, count):
    cancel_delays, underrun_count, sentences = [], 0, []
    with WebSocketClient(hub, add_devices(hub, 1)[0]) as client:
        for _ in range(10):
            client.send("text", text=STORY)
            client.receive_response(until=["packet"])
            cancelled = time.monotonic()
            client.send("cancel")
            cancel_delays.append(max([cancelled, *client.receive_response().arrival_times]) - cancelled)
        while len(sentences) < 2:
            response = client.run_text_turn(STORY)
            start_offsets = np.cumsum([0, *(len(packet) / 32000 for packet in response.packets)])[:-1]
            underrun_count += int(
                np.sum(np.array(response.arrival_times) - response.arrival_times[0] > start_offsets)
            )
            sentences.append(response.reply.count("."))
    print_result(
        "Cancel to last audio frame, worst of 10",
        f"{max(cancel_delays) * 1000:.1f} ms",
        max(cancel_delays) < 0.05,
    )
    print_result(f"Buffer underruns in replies of {sentences} sentences", underrun_count, not underrun_count)


def measure_overhead(hub, data_directory, count):
    """A fake Ollama replies immediately, so the remaining latency is the hub's."""
    fake_ollama, url = FakeOllama(), hub.settings["local"]["url"]
    hub.stop()
    hub.update_settings(local={"url": fake_ollama.url, "start": False})
    hub.start()
    times = {"hub": [], "direct": []}
    with httpx.Client(trust_env=False) as client:
        for text in REQUESTS * 3:
            body = {
                "messages": [{"role": "user", "content": text}],
                "stream": True,
                "options": {"num_predict": 9},
            }
            for side, target in (
                ("hub", f"{hub.owner_device.url}/chat/completions"),
                ("direct", f"{fake_ollama.url}/api/chat"),
            ):
                start_time = time.monotonic()
                with client.stream("POST", target, content=json.dumps(body)) as response:
                    next(lines := response.iter_lines())
                    times[side].append((time.monotonic() - start_time) * 1000)
                    list(lines)
            time.sleep(0.05)
    added = np.subtract(times["hub"], times["direct"])
    print_result(
        f"Added to Ollama's first token, at {MEMORY_COUNT} memories",
        f"median {np.median(added):.1f} ms, p90 {np.percentile(added, 90):.1f} ms",
        np.median(added) < 15,
    )
    hub.stop()
    fake_ollama.close()
    hub.update_settings(local={"url": url, "start": True})
    hub.start()


def measure_concurrency(hub, data_directory, count):
    requests = synthesize_clips(REQUESTS[:16])
    with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        for number, device in enumerate(add_devices(hub, 200)):
            stack.enter_context((WebSocketClient if number % 2 else MqttClient)(hub, device))
        clients = [
            stack.enter_context(WebSocketClient(hub, device)).disable_pacing()
            for device in add_devices(hub, 4, "person {}")
        ]
        results = []
        for offset in range(0, len(requests), 4):
            # Padded to one length, so that all four release the button simultaneously.
            max_length = max(map(len, requests[offset : offset + 4]))
            padded = [np.pad(clip, (max_length - len(clip), 0)) for clip in requests[offset : offset + 4]]
            results += pool.map(measure_hearth_turn, clients, padded, ["push"] * 4)
        answered = all(response.last_message["type"] == "done" for _, response in results)
        print_result(
            "Four concurrent turns, 200 idle devices",
            format_latency([latency_ms for latency_ms, _ in results]),
            answered,
        )
        print_result("  resident memory then", f"{get_resident_mib(hub.process.pid):.0f} MiB")


def measure_memory(hub, data_directory, count):
    with WebSocketClient(hub, hub.owner_device).disable_pacing() as client:  # also loads the wake word model
        measure_hearth_turn(client, make_utterance(1, "Hey Jarvis, tell me a joke."), "wake")
        resident = get_resident_mib(hub.process.pid)
    print_result("The daemon's resident memory, all loaded", f"{resident:.0f} MiB", resident < 550)
