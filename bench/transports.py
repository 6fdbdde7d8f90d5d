"""Each transport against the voice WebSocket, from the end of speech to the first audible sample."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bench.audio_clips import REQUESTS, synthesize_clips
from bench.report import format_latency, print_result
from bench.systems_under_test import find_first_audible_time, open_microphone, pace_frames, prepend_silence
from tests.support.daemon_process import DeviceCredentials, call_operation
from tests.support.esphome_simulator import EnrolledEsphomeSimulator
from tests.support.protocol_clients import TurnEndpointClient, XiaozhiClient
from tests.support.voice_clients import MqttClient, TurnResponse, WebSocketClient
from tests.support.wyoming_client import WyomingClient

MODES = {"push": "From button release", "auto": "Hands-free"}
XIAOZHI_LAG_SECONDS = 0.03  # the simulator drops audio until it enters its speaking state
IDLE_SECONDS = 0.3


@dataclass
class TransportCase:
    name: str
    mode: str
    connect: Callable
    target: float | None = None  # allowed overhead relative to the WebSocket
    times: dict = field(default_factory=dict)  # by request index
    dropped_packets: int = 0


def build_cases():
    xiaozhi = partial(XiaozhiClient, lag=XIAOZHI_LAG_SECONDS)
    return [
        TransportCase("WebSocket", "push", WebSocketClient),
        TransportCase("MQTT", "push", MqttClient, 0.10),
        TransportCase("/v1/turn", "push", TurnEndpointClient, 0.10),
        TransportCase("xiaozhi", "push", xiaozhi, 0.15),
        TransportCase("Wyoming", "push", WyomingClient, 0.15),
        TransportCase("WebSocket", "auto", WebSocketClient),
        TransportCase("xiaozhi", "auto", xiaozhi, 0.15),
        TransportCase("ESPHome", "auto", EnrolledEsphomeSimulator, 0.15),
    ]


def measure_transports(hub, data_directory, count):
    """Each case runs every request in a new conversation, so that the prompts are identical.

    Each case is offset by one request from the previous one. Otherwise all but the first would hit the LLM's
    prompt cache.
    """
    requests, cases = synthesize_clips(REQUESTS[:count:2]), build_cases()
    for case in cases:
        measure_turn(hub, case, synthesize_clips(["Hello, who are you?"])[0])  # warm-up
    for round_index in range(len(requests)):
        for offset, case in enumerate(cases):
            index = (round_index + offset) % len(requests)
            case.times[index] = measure_turn(hub, case, requests[index])
    baseline = {case.mode: case for case in cases if case.target is None}
    for case in cases:
        report_case(case, baseline[case.mode])


def measure_turn(hub, case, clip):
    """Return the latency in ms. The rest of the reply is cancelled."""
    with case.connect(hub, DeviceCredentials(**call_operation(hub, "add_device", name="device 1"))) as client:
        client.disable_pacing()
        time.sleep(IDLE_SECONDS)
        client.start(case.mode)
        with ExitStack() as stack:
            if case.mode == "push":
                client.stream_audio(pace_frames(prepend_silence(clip)))
                speech_end_time = time.monotonic()
                client.stop()
            else:
                speech_end_time = stack.enter_context(
                    open_microphone(lambda frame: client.stream_audio([frame]), clip)
                )
            audible_time = wait_for_audible_audio(client)
        client.send("cancel")
        case.dropped_packets += client.simulator.dropped_packets if isinstance(client, XiaozhiClient) else 0
    return (audible_time - speech_end_time) * 1000


def wait_for_audible_audio(client):
    response, audible_time = TurnResponse(), None
    while not audible_time:
        client.receive_response(until=["packet", "done", "error"], response=response)
        assert not response.get_messages("error") and not response.get_messages("done"), response.last_message
        rate = next((message["rate"] for message in response.get_messages("audio")), 16000)
        audible_time = find_first_audible_time(response.packets, response.arrival_times, rate)
    return audible_time


def report_case(case, baseline):
    metric, value = f"{MODES[case.mode]}, {case.name}", format_latency(list(case.times.values()))
    if case is baseline:
        print_result(metric, value)
        return
    pairs = [latency_ms / baseline.times[index] - 1 for index, latency_ms in case.times.items()]
    overhead = np.median(pairs)
    # The LLM's reply varies, so the median of a few pairs is noisy. Bootstrap its confidence interval.
    resampled = np.random.default_rng(0).choice(pairs, (2000, len(pairs)))
    low, high = np.percentile(np.median(resampled, axis=1), (2.5, 97.5))
    dropped_packets = f", {case.dropped_packets} packets dropped" if case.dropped_packets else ""
    value = f"{value}: {overhead:+.0%}, paired (95% interval {low:+.0%} to {high:+.0%}){dropped_packets}"
    print_result(metric, value, overhead <= case.target and not case.dropped_packets)
