"""Spoken commands, compared with the same requests as text."""

from collections import Counter

from bench.audio_clips import load_noise
from bench.report import format_counts, print_rate, print_result
from bench.speech.clips import CAFE_NOISE, CONDITIONS, build_push_to_talk_clip
from bench.speech.datasets import CHAT_KIND, load_requests
from bench.speech.outcomes import judge_command, print_failure

TARGETS = {"clean": 0.95, "noise": 0.92}


def measure_commands(hub, options):
    requests = load_requests("commands", options.split)[: options.count]
    expected = {request: hub.run_text_turn(request.text, request.given) for request in requests}
    chat = [request for request in requests if request.kind == CHAT_KIND and not expected[request].is_command]
    commands = [
        request for request in requests if request.kind != CHAT_KIND and expected[request].route == "command"
    ]
    print_result(
        "Sentences omitted, because their text is misrouted", len(requests) - len(chat) - len(commands)
    )
    for condition in options.conditions:
        noise = load_noise(options.data, CAFE_NOISE) if condition == "noise" else None
        clips = {request: build_push_to_talk_clip(request, noise) for request in (*commands, *chat)}

        def run_request(request, clips=clips):
            with hub.open_session(request.given) as session:
                return session.run_push_to_talk_turn(clips[request])

        actual = dict(zip(clips, options.pool.map(run_request, clips), strict=True))
        verdicts = {request: judge_command(expected[request], actual[request]) for request in commands}
        verdicts |= {request: "false command" for request in chat if actual[request].is_command}
        for request, verdict in verdicts.items():
            if options.show_failures and verdict != "same":
                print_failure(verdict, request, expected[request], actual[request])
        _report_verdicts(condition, verdicts, commands, len(chat))


def _report_verdicts(condition, verdicts, commands, chat_count):
    counts = Counter(verdicts.values())
    same_count, wrong_number_count = counts.pop("same", 0), counts.pop("wrong number", 0)
    false_command_count = counts.pop("false command", 0)
    print_rate(
        f"Commands with the calls of their text, {CONDITIONS[condition]}",
        same_count,
        len(commands),
        minimum=TARGETS[condition],
    )
    print_result("  wrong numbers that were executed", wrong_number_count)
    print_result("  other misses", format_counts(counts))
    voices = Counter(request.voice.split("-")[1] for request in commands if verdicts[request] != "same")
    print_result("  misses by voice", format_counts(voices))
    print_rate("  chat that became a command", false_command_count, chat_count)
