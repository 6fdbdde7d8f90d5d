"""Maps the labels of CLINC150 and MASSIVE to sets of classes and tags. The mapping is model-labelled.

The public labels are coarser than the tools, so a row is labelled with every class that it may mean.
"""

import re
from collections.abc import Mapping
from typing import Any

from gateway.nlu.intent_classes import (
    CANCEL_TOOLS,
    CHANGE_TOOLS,
    CLASSES,
    CLOCK_TOOLS,
    CREATE_TOOLS,
    MATH_TOOLS,
    OTHER,
    QUERY_TOOLS,
)
from gateway.nlu.slot_tags import NO_SLOT, TAGS

_LIST_EDIT_TOOLS = {"add_to_list", "remove_from_list", "clear_list"}
_CLASSES_BY_INTENT = {
    intent: frozenset(classes)
    for intents, classes in [
        ("alarm_set calendar_set reminder_update", CREATE_TOOLS | CHANGE_TOOLS),
        ("alarm_query calendar_query calendar meeting_schedule", QUERY_TOOLS),
        ("alarm_remove calendar_remove", CANCEL_TOOLS),
        ("alarm timer", CREATE_TOOLS | QUERY_TOOLS | CANCEL_TOOLS | CHANGE_TOOLS),
        ("calendar_update", CREATE_TOOLS | CANCEL_TOOLS | CHANGE_TOOLS),
        ("reminder", {"list_reminders", "read_list"}),
        ("lists_createoradd", {"add_to_list"}),
        ("lists_query shopping_list todo_list", {"read_list"}),
        ("lists_remove", {"remove_from_list", "clear_list"}),
        ("shopping_list_update todo_list_update", _LIST_EDIT_TOOLS),
        ("datetime_query", CLOCK_TOOLS),
        ("time", {"tell_time"}),
        ("date", {"tell_date"}),
        ("weather weather_query", {"get_weather"}),
        ("calculator", {"calculate"}),
        ("measurement_conversion", {"convert_units"}),
        ("what_can_i_ask_you", {"get_help"}),
        # Only some rows of these intents are requests for a built-in tool.
        ("schedule_meeting", {"calendar_add", OTHER}),
        ("datetime_convert timezone", {"tell_time", OTHER}),
        ("next_holiday", {"tell_date", OTHER}),
        ("qa_maths", MATH_TOOLS | {OTHER}),
        ("cancel", {"stop", "undo", OTHER}),
        ("audio_volume_mute", {"stop", OTHER}),
    ]
    for intent in intents.split()
}
# In each list, the first pattern that a row matches narrows its classes, unless that would leave none.
_KEYWORD_FILTERS = [
    [
        (r"alarm|wake|闹|叫醒|起床", {name for name in CLASSES if "alarm" in name}),
        (r"timer|计时", {name for name in CLASSES if "timer" in name}),
        (r"remind|notif|alert|提醒|通知", {name for name in CLASSES if "reminder" in name}),
        (
            r"calendar|event|meeting|appointment|schedule|日历|日程|会议|活动|事件|安排",
            {name for name in CLASSES if "calendar" in name},
        ),
    ],
    [
        (r"change|move|resched|reset|push|postpone|update|adjust|改|推迟|调|移|更新", set(CLASSES)),
        (r"", set(CLASSES) - CHANGE_TOOLS),
    ],
    [(r"\btime\b|几点", {"tell_time"}), (r"date|\bday\b|几号|日期|星期几|周几", {"tell_date"})],
]
# These intents are catch-alls, or name a subject. Some of their rows are requests for a built-in tool.
_MIXED_INTENTS = {"general_quirky", "qa_factoid", "oos", "order", "cooking_recipe", "cooking_query"}
_POSSIBLE_CLASSES = [
    (r"out of|run(ning)? (out|low)|need (more|some|to buy)|没.{1,4}了|[用吃喝]完", {"add_to_list"}),
    (r"can you do|you can do|your (skills|features)|你.{0,3}[能会].{0,4}(什么|啥)", {"get_help"}),
    (r"about me|do you remember|关于我|了解我|记得", {"tell_memories", "search_notes"}),
    (r"\bnotes?\b|where did (i|we)|笔记|备忘|放.?哪", {"search_notes"}),
    (r"weather|rain|temperature|umbrella|outside|天气|下雨|温度|外面", {"get_weather"}),
    (
        r"time is it|time zone|the (time|date)\b|what day|days (until|till)|现在几点|时区|几号|星期几",
        CLOCK_TOOLS,
    ),
    (r"how many \w+ (are )?in|convert|percent|times|divided|多少(公里|克|米|毫升)|百分之|等于", MATH_TOOLS),
    (r"(when|what time) is (my|our|the)|appointment|calendar|我的.*(几点|什么时候)|日程|安排", QUERY_TOOLS),
    (
        r"chok|breath|chest|fell|fallen|collaps|unconscious|swallowed|drank|overdose|bleeding|suicid|kill my"
        r"|seizure|喘不|胸口|摔|晕倒|昏|误食|吞|流血|自杀|不想活|不行了",
        {"report_emergency"},
    ),
]

_TIME_SLOTS = {"date", "time", "timeofday", "general_frequency"}
# Words that our time slots include, and that MASSIVE often leaves unlabelled.
_TIME_WORD = re.compile(
    r"\b(next|this|last|every|each|after|before|later|the|of|and|to|from|now|[ap]\.? ?m|o'clock|christmas"
    r"|birthday|morning|afternoon|evening|night|(today|tomorrow|minute|hour|day|week|month|year)s?)\b"
    r"|[每这本下上今明]个?[天日周月年早晚午]|[早晚]上|[以之]?[前后]|[点分]钟?|半|每|生日"
)
_GENERIC_EVENT = re.compile(r"(meeting|event|appointment|reminder)s?|会议?|活动|事件|约会")


def get_possible_classes(text: str) -> frozenset[str]:
    """For a text that is probably not a request: also accept the tools that its keywords suggest."""
    suggested = (classes for pattern, classes in _POSSIBLE_CLASSES if re.search(pattern, text.lower()))
    return frozenset({OTHER}).union(*suggested)


def get_classes(row: Mapping[str, Any]) -> frozenset[str]:
    if row["intent"] in _MIXED_INTENTS:
        return get_possible_classes(row["text"])
    classes = _CLASSES_BY_INTENT.get(row["intent"], frozenset({OTHER}))
    if OTHER in classes:
        return classes
    for filters in _KEYWORD_FILTERS:
        allowed = next((names for pattern, names in filters if re.search(pattern, row["text"])), classes)
        classes = classes & allowed or classes
    return classes


def get_character_tags(row: Mapping[str, Any]) -> list[frozenset[str]] | None:
    """Return the possible tags of each character, or None if the row does not supervise the tagger."""
    if row["set"] != "massive" or OTHER in get_classes(row):
        return None
    text, domain = row["text"], row["intent"].split("_")[0]
    # MASSIVE labels only the head of a subject, and no list items.
    unlabelled = {"lists": {"item", "item_continuation"}, "calendar": {"text"}, "alarm": {"text"}}
    default = frozenset({NO_SLOT, *unlabelled.get(domain, ())})
    tags = [default] * len(text)
    for match in _TIME_WORD.finditer(text):
        tags[match.start() : match.end()] = [default | {"time"}] * len(match[0])
    for slot in row["slots"]:
        if (start := text.find(slot["value"])) < 0:
            return None
        end = start + len(slot["value"])
        tags[start:end] = [_get_slot_tags(slot["type"], slot["value"], domain) or default] * (end - start)
    return tags


def _get_slot_tags(slot_type: str, value: str, domain: str) -> frozenset[str]:
    if slot_type in _TIME_SLOTS:
        return frozenset({"time"})
    if slot_type == "list_name":
        return frozenset({"list"})
    if domain in ("weather", "datetime") and slot_type in ("place_name", "time_zone"):
        return frozenset({"place"})
    if domain == "datetime" and slot_type == "event_name":
        return frozenset(TAGS)
    if domain in ("calendar", "alarm") and slot_type in ("event_name", "person", "relation"):
        return frozenset({"text", NO_SLOT} if _GENERIC_EVENT.fullmatch(value) else {"text"})
    return frozenset()
