"""Hands-free latency from the end of speech to the first audible sample, on one connection in real time."""

from bench.report import format_latency, print_result
from bench.speech.clips import get_speech
from bench.speech.datasets import CHAT_KIND, load_requests
from bench.systems_under_test import measure_hearth_turn
from gateway.nlu.frame_guard import is_read_tool

DEFAULT_COUNT = 15  # for each category
READS, CHAT, WRITES = "commands that read", "chat questions", "commands that write"


def measure_latency(hub, options):
    for category, rows in _select_requests(hub, options.split, options.count or DEFAULT_COUNT).items():
        latencies = []
        for request, route in rows:
            clip = get_speech(request.text, request.voice)
            with hub.open_session(request.given) as session:
                latency_ms, response = measure_hearth_turn(session.client, clip, "auto")
            if latency_ms > 0 and response.last_message.get("route") == route:
                latencies.append(latency_ms)
        summary = format_latency(latencies) if latencies else "no result"
        print_result(
            f"Hands-free latency, {category}", f"{summary}, {len(rows) - len(latencies)} cut off or misrouted"
        )


def _select_requests(hub, split, count):
    """Return the first `count` requests of each category, each with the route of its text."""
    categories = {READS: [], CHAT: [], WRITES: []}
    for request in load_requests("commands", split):
        if request.kind == CHAT_KIND:
            category, route = CHAT if request.text.endswith("?") else None, "chat"
        elif min(len(categories[READS]), len(categories[WRITES])) < count:
            category, route = _classify_command(hub.run_text_turn(request.text, request.given)), "command"
        else:
            continue
        if category and len(categories[category]) < count:
            categories[category].append((request, route))
    return categories


def _classify_command(outcome):
    if outcome.route != "command" or not outcome.executed_calls:
        return None
    return READS if all(is_read_tool(call.tool) for call in outcome.executed_calls) else WRITES
