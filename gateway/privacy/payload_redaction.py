"""Redaction of an outbound JSON body. Every string is redacted unless a wrapper type exempts it."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from gateway.core.declarations import Json

type Transform = Callable[[str], str]

_LOCATION_KEY = re.compile(r"(?i)place|city|town|country|location")
_PII_KEY = re.compile(
    r"(?i)\w{0,30}(pin|password|passcode|secret|token|key|name|phone|zip|code|ssn|card|address)"
)


@dataclass(frozen=True, slots=True)
class Verbatim:
    """Exempt from redaction: a built-in or protocol constant, or data received from the same service."""

    value: Json


@dataclass(frozen=True, slots=True)
class JsonString:
    """Data that is sent as a JSON-encoded string. Values, keys and numbers are redacted before encoding."""

    value: Json


@dataclass(frozen=True, slots=True)
class Templated:
    """A rendered built-in template. Only the `values` substituted into `text` are checked for PII."""

    text: str
    values: tuple[str, ...]


def redact_payload(body: Json, redact_texts: Callable[[Sequence[str]], Sequence[str]]) -> str:
    """Serialize `body`. `redact_texts` gets all strings in one call, so a detection applies to all."""
    redacted = iter(redact_texts(list_strings(body)))
    return json.dumps(_rewrite_value(body, lambda _: next(redacted)), ensure_ascii=False)


def list_strings(body: Json) -> list[str]:
    """Return the strings of `body` that are subject to redaction, in traversal order."""
    texts: list[str] = []

    def collect_text(text: str) -> str:
        texts.append(text)
        return text

    _rewrite_value(body, collect_text)
    return texts


def create_templated(texts: Sequence[str], values: Sequence[str] | None) -> list[Templated] | list[str]:
    """Wrap each text with its `values`. If a value occurs in no text, return `texts` for full redaction."""
    if values is None:
        return list(texts)
    patterns = {value: _compile_values([value]) for value in values if value.strip()}
    values_by_text = [
        tuple(value for value, pattern in patterns.items() if pattern.search(text)) for text in texts
    ]
    if patterns.keys() - {value for text_values in values_by_text for value in text_values}:
        return list(texts)
    return [Templated(text, text_values) for text, text_values in zip(texts, values_by_text, strict=True)]


def map_strings(value: Json, transform: Transform) -> Json:
    """Apply `transform` to every string in `value`, including keys."""
    return _rewrite_value(value, transform, is_data=True)


def _compile_values(values: Sequence[str]) -> re.Pattern[str]:
    """One group for each value. Templates may change a value's case and spacing."""
    groups = ("(" + r"\s*".join(map(re.escape, value.split())) + ")" for value in values)
    return re.compile(rf"(?<![a-z])(?:{'|'.join(groups)})(?![a-z])", re.IGNORECASE)


def _fill_template(templated: Templated, transform: Transform) -> str:
    values = sorted(templated.values, key=len, reverse=True)
    transformed = [(value, new) for value in values if (new := transform(value)) != value]
    if not transformed:
        return templated.text
    pattern = _compile_values([value for value, _ in transformed])
    return pattern.sub(lambda match: transformed[(match.lastindex or 0) - 1][1], templated.text)


def _get_cue_prefix(key: str) -> str:
    """Return context for the detector. Often only the key marks a value as PII ({"pin": 4821}) or a town."""
    if _LOCATION_KEY.fullmatch(key):
        return "the weather in the city of: "
    return f"{key}: " if _PII_KEY.fullmatch(key) else ""


def _rewrite_item(name: Json, item: Json, transform: Transform, *, is_data: bool) -> tuple[Json, Json]:
    if isinstance(name, Verbatim):  # a built-in argument: its "name" is a timer's, so not a PII cue
        key = name.value if _LOCATION_KEY.fullmatch(name.value) else ""
        return name.value, _rewrite_value(item, transform, is_data=is_data, key=key)
    if not is_data:
        return name, _rewrite_value(item, transform)
    return transform(str(name)), _rewrite_value(item, transform, is_data=True, key=str(name))


def _rewrite_value(value: Json, transform: Transform, *, is_data: bool = False, key: str = "") -> Json:
    match value:
        case Verbatim():
            return value.value
        case Templated():
            return _fill_template(value, transform)
        case JsonString():
            return json.dumps(_rewrite_value(value.value, transform, is_data=True), ensure_ascii=False)
        case bool() | None:
            return value
        case str() | int() | float():
            prefix, text = _get_cue_prefix(key), str(value)
            transformed = transform(prefix + text)
            transformed = transformed.partition(": ")[2] or transformed if prefix else transformed
            return value if transformed == text else transformed
        case Mapping():
            return dict(_rewrite_item(name, item, transform, is_data=is_data) for name, item in value.items())
        case _:
            return [_rewrite_value(item, transform, is_data=is_data, key=key) for item in value]
