"""Checks the arguments that a small LLM chose against the user's words. No I/O."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property

from gateway.core.declarations import Json
from gateway.locales import extract_content_words
from gateway.locales.normalization import WORD, to_simplified
from gateway.nlu.grammar import normalize_utterance
from gateway.nlu.numbers import find_durations, parse_number
from gateway.nlu.recurrence_resolution import resolve_recurrence
from gateway.nlu.time_expressions import find_time_expressions
from gateway.nlu.time_resolution import resolve_date, resolve_time
from gateway.nlu.time_spec import TimeSpec
from gateway.tools.tool import Arguments

MAX_NUMBER_WORDS = 5  # "two hundred and twenty five"
ISO_MINUTE_CHARS = len("2000-01-01T00:00")
TIME_ARGUMENTS = ("at", "start", "end")
STEM_CHARS = 4  # so that "eggs" grounds "egg", and "watering" grounds "water"

_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d|\d\d:\d\d$")
_CLOCK_TIME = re.compile(r"\d\d:\d\d")


@dataclass(frozen=True)
class Grounder:
    text: str
    now: datetime

    def ground_arguments(self, arguments: Arguments, schema: Json) -> dict[str, Json]:
        """Drop each value that the user did not give. A wrong time is replaced if they gave exactly one."""
        properties = schema.get("properties", {})
        values = {
            name: self._ground_value(name, item, properties.get(name, {})) for name, item in arguments.items()
        }
        return {name: value for name, value in values.items() if value is not None}

    def _ground_value(self, name: str, value: Json, schema: Json) -> Json:
        normalized, grammar = normalize_utterance(self.text)
        match value:
            case list():
                items = [self._ground_value(name, item, schema.get("items", {})) for item in value]
                return [item for item in items if item is not None] or None
            case bool():
                is_bulk = name.startswith("all")
                is_said = grammar.has_match("request_all", normalized) if is_bulk else self._has_words(name)
                return True if value and is_said else None
            case int() | float() if name == "seconds":
                return _choose_value(value, {item.seconds for item in find_durations(normalized, grammar)})
            case int() | float():
                return value if value in self._numbers else None
            case str() if name == "repeat":
                return self._find_recurrence(is_rule="enum" not in schema)
            case str() if "enum" in schema or f'"{value}"' in schema.get("description", ""):
                return value
            case str() if name in TIME_ARGUMENTS or _DATE_OR_TIME.match(value):
                return self._ground_time(value, may_replace=name != "end")
            case str():
                return value if self._has_words(value) else None
        return None

    def _ground_time(self, value: str, *, may_replace: bool) -> str | None:
        times = [time for spec in self._time_specs for time in _list_readings(spec, self.now)]
        if _CLOCK_TIME.fullmatch(value):
            candidates = {f"{time:%H:%M}" for time in times if isinstance(time, datetime)}
        else:
            candidates = {time.isoformat()[:ISO_MINUTE_CHARS] for time in times}
            value = value.replace(" ", "T")[:ISO_MINUTE_CHARS]
        return _choose_value(value, candidates) if may_replace or value in candidates else None

    def _find_recurrence(self, *, is_rule: bool) -> str | None:
        for spec in self._time_specs:
            with suppress(ValueError):
                first = resolve_time(spec, self.now) or self.now
                if recurrence := resolve_recurrence(spec, first, self.now):
                    return str(recurrence) if is_rule else recurrence.frequency.lower()
        return None

    def _has_words(self, value: str) -> bool:
        """Whether the user said every number in `value`, and most of its other words."""
        stems = {word[:STEM_CHARS].rstrip("s") for word in WORD.findall(to_simplified(self.text).lower())}
        words = extract_content_words(to_simplified(value)) or WORD.findall(value.lower())
        missing = [word for word in words if word[:STEM_CHARS].rstrip("s") not in stems]
        missing = [word for word in missing if not (word.isdecimal() and float(word) in self._numbers)]
        return len(missing) * 2 < len(words) and not any(map(str.isdecimal, missing))

    @cached_property
    def _time_specs(self) -> list[TimeSpec]:
        try:
            return [expression.spec for expression in find_time_expressions(*normalize_utterance(self.text))]
        except ValueError:
            return []

    @cached_property
    def _numbers(self) -> set[float]:
        normalized, grammar = normalize_utterance(self.text)
        words = [*re.finditer(rf"-?\d+(?:[./]\d+)?|{WORD.pattern}", normalized)]
        numbers = set()
        for index, first in enumerate(words):
            for last in words[index : index + MAX_NUMBER_WORDS]:
                with suppress(ValueError, ArithmeticError):
                    numbers.add(float(parse_number(normalized[first.start() : last.end()], grammar)))
        return numbers


def _choose_value[T](value: T, candidates: set[T]) -> T | None:
    if value in candidates:
        return value
    return next(iter(candidates)) if len(candidates) == 1 else None


def _list_readings(spec: TimeSpec, now: datetime) -> list[date]:
    """Return datetimes if `spec` has a time of day. "At six" has another reading for waking up."""
    with suppress(ValueError, OverflowError):
        if spec.hour is None and not spec.delay:
            return [resolve_date(spec, now)]
        readings = resolve_time(spec, now), resolve_time(spec, now, is_alarm=True, is_wake_up=True)
        return [reading for reading in readings if reading]
    return []
