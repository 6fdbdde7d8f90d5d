"""A small LLM's arguments are checked against the user's words."""

from datetime import UTC, datetime

import pytest

from gateway.agent.tool_calling.grounding import Grounder

pytestmark = pytest.mark.unit

NOW = datetime(2027, 3, 1, 12, tzinfo=UTC)
SCHEMA = {"properties": {"list": {"description": '"shopping", or another list'}, "action": {"enum": ["dim"]}}}


@pytest.mark.parametrize(
    ("text", "arguments", "expected"),
    [
        ("time the eggs", {"seconds": 300, "name": "egg"}, {"name": "egg"}),
        ("give the pasta eleven minutes", {"seconds": 11, "position": 1}, {"seconds": 660}),
        ("nudge me about the bins", {"text": "bins", "at": "2027-03-01T18:00"}, {"text": "bins"}),
        (
            "up at 6 am tomorrow",
            {"at": "2027-03-01T06:00", "repeat": "FREQ=DAILY"},
            {"at": "2027-03-02T06:00"},
        ),
        (
            "get eggs",
            {"list": "shopping", "items": ["12 eggs", "milk", "eggs"]},
            {"list": "shopping", "items": ["eggs"]},
        ),
        ("lamp to twenty five", {"action": "dim", "value": 25, "all": True}, {"action": "dim", "value": 25}),
        ("rouse me at six", {"at": "2027-03-02T06:00"}, {"at": "2027-03-02T06:00"}),
        ("read my list", {"list": "shopping", "count": True}, {"list": "shopping"}),
        ("买点雞蛋", {"items": ["鸡蛋", "牛奶"]}, {"items": ["鸡蛋"]}),
        ("面条煮八分钟", {"seconds": 8}, {"seconds": 480}),
    ],
)
def test_invented_value_is_dropped_and_wrong_time_is_replaced(text, arguments, expected):
    assert Grounder(text, NOW).ground_arguments(arguments, SCHEMA) == expected
