"""What the hub did with a request, and how a spoken request is judged against its text."""

import re
from dataclasses import dataclass
from datetime import datetime

RELATIVE_TIME_TOLERANCE_SECONDS = 15  # between parsing "in ten minutes" and recording its call


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict
    is_executed: bool  # False if it awaits confirmation or was denied
    timestamp: float


@dataclass(frozen=True)
class Outcome:
    transcript: str
    reply: str
    route: str  # or the error code of a failed turn
    is_question: bool
    calls: tuple[Call, ...]

    @property
    def executed_calls(self):
        return [call for call in self.calls if call.is_executed]

    @property
    def is_command(self):
        return self.route == "command" or bool(self.calls)


def judge_command(expected, actual):
    """Return "same", "wrong number", "asked", "wrong action" or "no command"."""
    if _matches_outcome(expected, actual):
        return "same"
    if any(_has_wrong_number(expected.calls, call) for call in actual.executed_calls):
        return "wrong number"
    if actual.is_question and not expected.is_question:
        return "asked"
    return "wrong action" if actual.executed_calls else "no command"


def judge_paused_request(expected, first_part_outcome, actual, *, is_truncated):
    """Return "same", "cut off, executed", "heard, executed in part", "cut off" or "different".

    `expected` and `first_part_outcome` are the outcomes of the whole request and of its first part, as text.
    """
    if _matches_outcome(expected, actual):
        return "same"
    if is_truncated:
        return "cut off, executed" if actual.executed_calls else "cut off"
    if actual.executed_calls and _matches_calls(first_part_outcome.executed_calls, actual.executed_calls):
        return "heard, executed in part"
    return "different"


def print_failure(verdict, request, expected, actual):
    lines = [f"[{verdict}] {' | '.join(request.parts)} ({request.voice})", f"transcript: {actual.transcript}"]
    for name, outcome in (("expected", expected), ("actual", actual)):
        lines.append(f"{name}: {[(call.tool, call.arguments) for call in outcome.calls]} {outcome.reply}")
    print("\n  ".join(lines), flush=True)


def _matches_outcome(expected, actual):
    if (expected.route, expected.is_question) != (actual.route, actual.is_question):
        return False
    if not expected.calls and expected.reply != actual.reply:  # a command such as "stop" calls no tool
        return False
    return _matches_calls(expected.calls, actual.calls)


def _matches_calls(expected_calls, actual_calls):
    return len(expected_calls) == len(actual_calls) and all(
        (expected.tool, expected.is_executed) == (actual.tool, actual.is_executed)
        and not _list_different_keys(expected, actual)
        for expected, actual in zip(expected_calls, actual_calls, strict=True)
    )


def _has_wrong_number(expected_calls, actual):
    """True if every expected call of that tool has another number or time in one of its arguments."""
    counterparts = [call for call in expected_calls if call.tool == actual.tool]
    return bool(counterparts) and all(
        any(
            all(re.search(r"\d", str(call.arguments.get(key))) for call in (expected, actual))
            for key in _list_different_keys(expected, actual)
        )
        for expected in counterparts
    )


def _list_different_keys(expected, actual):
    keys = expected.arguments.keys() | actual.arguments.keys()
    return [
        key
        for key in keys
        if _normalize_argument(key, expected.arguments.get(key))
        != _normalize_argument(key, actual.arguments.get(key))
        and not (key == "at" and _has_same_delay(expected, actual))
    ]


def _normalize_argument(key, value):
    if key == "ids":  # they differ in each session
        return len(value or ())
    if isinstance(value, list):
        return [_normalize_argument(key, item) for item in value]
    if isinstance(value, str) and key != "expression":
        return re.findall(r"\w+", re.sub("['’]", "", value.casefold()))
    return value


def _has_same_delay(*calls):
    try:
        first, second = (
            datetime.fromisoformat(call.arguments["at"]).timestamp() - call.timestamp for call in calls
        )
    except KeyError, ValueError:  # `at` is absent, or is a time of day
        return False
    return abs(first - second) <= RELATIVE_TIME_TOLERANCE_SECONDS
