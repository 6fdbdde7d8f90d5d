"""The judges and sets of bench/speech. A lenient judge would hide wrong actions."""

from datetime import UTC, datetime

import pytest

from bench.speech.datasets import SPLITS, load_household, load_requests
from bench.speech.outcomes import Call, Outcome, judge_command, judge_paused_request

pytestmark = pytest.mark.unit


def build_outcome(*calls, reply="Okay.", is_executed=True, timestamp=0):
    records = tuple(Call(tool, arguments, is_executed, timestamp) for tool, arguments in calls)
    return Outcome("", reply, "command", reply.endswith("?"), records)


def build_delayed_outcome(timestamp, delay_seconds):
    at = datetime.fromtimestamp(timestamp + delay_seconds, UTC).isoformat()
    return build_outcome(("home_control", {"at": at}), timestamp=timestamp)


@pytest.mark.parametrize(
    ("tool", "expected", "actual", "verdict"),
    [
        ("announce", {"text": "I'm home, Wei"}, {"text": "im home wei."}, "same"),
        ("announce", {"text": "home", "to": "Wei"}, {"text": "home"}, "wrong action"),
        ("add_to_list", {"items": ["flour"]}, {"items": ["flower"]}, "wrong action"),
        ("set_timer", {"seconds": 900}, {"seconds": 3000}, "wrong number"),
        ("calculate", {"expression": "9 + 2"}, {"expression": "9 - 2"}, "wrong number"),
        ("change_timer", {"ids": ["a1"]}, {"ids": ["b2"]}, "same"),
    ],
)
def test_arguments_are_compared_without_case_or_punctuation(tool, expected, actual, verdict):
    assert judge_command(build_outcome((tool, expected)), build_outcome((tool, actual))) == verdict


def test_confirmation_or_missing_call_is_a_miss():
    call = ("set_timer", {"seconds": 900})
    assert (
        judge_command(build_outcome(call), build_outcome(call, reply="Fifteen?", is_executed=False))
        == "asked"
    )
    assert judge_command(build_outcome(call), build_outcome()) == "no command"


def test_relative_times_are_compared_by_their_delay():
    expected = build_delayed_outcome(1000, 600)
    assert judge_command(expected, build_delayed_outcome(1200, 600)) == "same"
    assert judge_command(expected, build_delayed_outcome(1200, 540)) == "wrong number"


def test_paused_request_is_partial_whenever_only_its_first_part_runs():
    first, whole, misheard = (
        build_outcome(("home_control", {"exclude": rooms})) for rooms in ([], ["Bedroom"], ["Bathroom"])
    )
    for actual, is_truncated, verdict in [
        (whole, False, "same"),
        (first, True, "cut off, executed"),
        (first, False, "heard, executed in part"),
        (build_outcome(), True, "cut off"),
        (misheard, False, "different"),
    ]:
        assert judge_paused_request(whole, first, actual, is_truncated=is_truncated) == verdict


@pytest.mark.parametrize(("name", "part_count"), [("commands", 1), ("pauses", 2)])
def test_splits_share_no_sentence_or_person(name, part_count):
    requests = [request for split in SPLITS for request in load_requests(name, split)]
    requests = [request for request in requests if request.kind != "one word"]
    assert len({request.text for request in requests}) == len(requests)
    assert {len(request.parts) for request in requests} == {part_count}
    assert not set.intersection(*(set(load_household(split).people) for split in SPLITS))
