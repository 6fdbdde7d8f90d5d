"""Validation of the tool and skill names in the settings."""

import pytest

from gateway.core.errors import AdminError
from gateway.core.settings import Settings
from gateway.tools.permissions import check_names

pytestmark = pytest.mark.unit

NAMES = ["web-search", "web_search", "doors", "door_control"]


@pytest.mark.parametrize("name", ["Web search", "web_search", "DOORS", "door_*", "arm_turn", "Arm"])
def test_configured_name_matches_regardless_of_case_and_separators(name):
    settings = Settings(privacy={"local_only_skills": [name]}, tools={"enable": [name]})
    assert check_names(settings, NAMES, ["arm"]) == []


@pytest.mark.parametrize(
    "settings",
    [
        {"privacy": {"local_only_skills": ["banking"]}},
        {"tools": {"enable": ["no_such_tool"]}},
        {"tools": {"risk": {"door_contrl": "high"}}},
        {"roles": {"child": {"deny": ["websearch"]}}},
    ],
)
def test_unknown_name_is_rejected_with_valid_names(settings):
    with pytest.raises(AdminError, match="Valid names: arm, door_control, doors, web-search"):
        check_names(Settings(**settings), NAMES, ["arm"])


def test_pattern_for_future_device_is_only_a_warning():
    settings = Settings(tools={"enable": ["garage_*"], "risk": {"garage_open": "high"}})
    assert len(check_names(settings, NAMES, [])) == 2
