"""The notation of a row's initial state and expected outcomes, and its comparison with a result.

An outcome is a list of facts, separated by "; ". It describes everything that is stored afterwards.

    timer 600 rice                    seconds that remain, and the name; also `paused`
    alarm 03-11T07:00                 local time; a date without a year is in YEAR
    reminder 03-13T* sourdough        any time of that day, and keywords of the text
    alarm 03-11T07:00@weekdays        also @daily, @weekends and @TU,TH
    alarm 03-11T07:00,03-12           exactly these occurrences; a date alone repeats the time
    alarm 03-11T07:00,03-13+          the first occurrences of an unbounded series; *12 is a total count
    event 03-24T17:00-19:00 choir     the end is optional
    list shopping: milk, 2 lemons     the whole list
    note stopcock stairs
    reply 6 pm/18:00                  text in the last reply; ~5.6 is a number within 1%
    weather San_Diego 03-12           the last reply gives that forecast; `home` is the hub's location

In a text, "/" separates alternatives. An outcome with only `reply` and `weather` facts stores nothing new.
Four outcomes are single words: `none` (nothing is stored), `same` (nothing changes), `ask` (the hub must ask
a question) and `chat` (it must run no command).
"""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from bench.understanding.weather_server import get_forecast_value
from gateway.locales.normalization import normalize_text, split_words, to_simplified

YEAR = 2027
MAX_OCCURRENCES = 24  # a series with this many counts as unbounded
REPLY_KINDS = ("reply", "weather")
DAY_CODES = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
NAMED_DAYS = {"daily": DAY_CODES, "weekdays": DAY_CODES[:5], "weekends": DAY_CODES[5:]}

_SERIES = re.compile(
    r"(?P<starts>.+?)(?:-(?P<end>\d\d:\d\d))?(?:@(?P<days>.+)|\*(?P<count>\d+)|(?P<more>\+))?"
)
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_UNITS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_DIGITS = {
    word: str(value) for value, word in [*enumerate(_UNITS, 1), *zip(range(20, 100, 10), _TENS, strict=True)]
}
_DETERMINERS = {"a", "an", "the", "some", "more", "my"}
# A label that has one of these besides its keywords has absorbed a time or a part of the request.
_RESIDUE = re.compile(
    r"\d|\b(?:[ap] ?m|o ?clock|noon|today|tonight|tomorrow|morning|afternoon|evening|every|until|except|next"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)days?|minutes?|hours?|days?|weeks?|months?|remind|reminder|timer"
    r"|calendar|diary|please|thanks|sorry|actually|um)\b"
    r"|[今明后每]天|[上中下]午|[早晚]上|分钟|小时|[一二两三四五六七八九十]点|周[一二三四五六日]|提醒|计时|日历|日程|帮我"
)


@dataclass(frozen=True)
class Fact:
    kind: str
    text: str = ""
    subject: str = ""  # an item's list, or a forecast's place
    seconds: int = 0
    starts: tuple[str, ...] = ()  # the first occurrences, in ISO 8601; a date alone matches any time
    occurrence_count: int = 0
    end: str = ""  # HH:MM
    weekdays: tuple[str, ...] = ()

    def __str__(self):
        starts = ",".join(start.removeprefix(f"{YEAR}-") for start in self.starts[:5])
        count = "+" if self.occurrence_count == MAX_OCCURRENCES else f"*{self.occurrence_count}"
        times = starts + (self.end and f"-{self.end}") + (count if self.occurrence_count > 1 else "")
        return " ".join(map(str, filter(None, (self.kind, self.subject, self.seconds, times, self.text))))


def parse_facts(notation):
    facts = []
    for part in filter(None, notation.split("; ")):
        kind, _, rest = part.partition(" ")
        first, _, text = rest.partition(" ")
        match kind:
            case "timer" | "paused":
                facts.append(Fact(kind, text, seconds=int(first)))
            case "alarm" | "reminder" | "event":
                facts.append(Fact(kind, text, **_parse_series(first)))
            case "list":
                name, _, items = rest.partition(": ")
                facts += [Fact("item", item, name) for item in items.split(", ")]
            case "weather":
                facts.append(Fact(kind, subject=first.replace("_", " "), starts=(f"{YEAR}-{text}",)))
            case "note" | "reply":
                facts.append(Fact(kind, rest))
            case "none" | "same" | "ask" | "chat":
                pass
            case _:
                raise ValueError(f"unknown kind of fact: {part}")
    return facts


def _parse_series(notation):
    match, starts, time = _SERIES.fullmatch(notation), [], ""
    for start in match["starts"].split(","):
        day, _, new_time = start.partition("T")
        time = new_time or time
        starts.append((day if day.count("-") == 2 else f"{YEAR}-{day}") + f"T{time}".removesuffix("T*"))
    weekdays = NAMED_DAYS.get(match["days"]) or tuple(match["days"].split(",") if match["days"] else ())
    if weekdays:
        days = (datetime.fromisoformat(starts[0]) + timedelta(offset) for offset in range(21))
        starts = [day.isoformat(timespec="minutes") for day in days if DAY_CODES[day.weekday()] in weekdays]
    count = MAX_OCCURRENCES if weekdays or match["more"] else int(match["count"] or len(starts))
    return {
        "starts": tuple(starts),
        "occurrence_count": count,
        "end": match["end"] or "",
        "weekdays": weekdays,
    }


def has_quantity(fact):
    return fact.kind == "item" and bool(_NUMBER.search(_normalize_label(fact.text)))


def matches_values(expected, stored):
    """Compare the kind, times and quantities, and ignore the wording."""
    if expected.kind == stored.kind == "item":
        numbers = _NUMBER.findall(_normalize_label(stored.text))
        return any(_NUMBER.findall(_normalize_label(text)) == numbers for text in expected.text.split("/"))
    return (
        (expected.kind, expected.seconds) == (stored.kind, stored.seconds)
        and expected.occurrence_count == stored.occurrence_count
        and all(map(str.startswith, stored.starts, expected.starts, strict=False))
        and expected.end in ("", stored.end)
    )


def matches_fact(expected, stored):
    if not matches_values(expected, stored):
        return False
    label = _normalize_label(stored.text)
    if expected.kind == "item":
        names = {_normalize_label(fact.subject).replace(" ", "") for fact in (expected, stored)}
        return len(names) == 1 and label in map(_normalize_label, expected.text.split("/"))
    if not expected.text:
        return not label
    for keyword in expected.text.split():
        pattern = "|".join(re.escape(_normalize_label(text)) for text in keyword.split("/"))
        label, match_count = re.subn(pattern, "", label, count=1)
        if not match_count:
            return False
    return not _RESIDUE.search(normalize_text(label))


def matches_state(expected_facts, stored_facts):
    """Whether the facts can be paired one to one."""
    if not expected_facts or len(expected_facts) != len(stored_facts):
        return len(expected_facts) == len(stored_facts)
    return any(
        matches_fact(expected_facts[0], stored)
        and matches_state(expected_facts[1:], stored_facts[:index] + stored_facts[index + 1 :])
        for index, stored in enumerate(stored_facts)
    )


def subtract_facts(facts, others):
    return list((Counter(facts) - Counter(others)).elements())


def matches_reply(expected, reply, today):
    reply = _normalize_reply(reply)
    numbers = [float(number) for number in _NUMBER.findall(reply)]
    if expected.kind == "weather":
        is_home, day_index = expected.subject == "home", (date.fromisoformat(expected.starts[0]) - today).days
        has_place = is_home or _normalize_reply(expected.subject) in reply
        return has_place and get_forecast_value(day_index, is_home=is_home) in numbers
    if expected.text.startswith("~"):
        return any(abs(number / float(expected.text[1:]) - 1) < 0.01 for number in numbers)
    alternatives = "|".join(re.escape(_normalize_reply(text)) for text in expected.text.split("/"))
    # A digit at either edge must not be part of a longer number.
    return bool(re.search(rf"(?!(?<=[\d:])\d)(?:{alternatives})(?!(?<=\d)[.:]?\d)", reply))


def _normalize_label(text):
    words = [
        _DIGITS.get(word, word) for word in split_words(normalize_text(text)) if word not in _DETERMINERS
    ]
    return re.sub(r"\b([2-9])0 (\d)\b", r"\1\2", " ".join(words))


def _normalize_reply(text):
    text = re.sub(r"(?::00)?\s([ap])\.?m\b", r" \1m", to_simplified(text).lower())
    text = re.sub(r"(?<=\d)点(\d\d)分?", r":\1", text.replace("点半", "点30"))
    return re.sub(r"(?<=\d),(?=\d{3})", "", text)
