"""Detects a decoder that repeats its output instead of ending it. No I/O."""

import re
from collections.abc import Sequence

_REPEATED_DIGITS = re.compile(r"(\d)(?:\W*\1){3}|(\d{2,4})(?:\W*\2){2}")  # Whisper often overcounts these


def has_repetition(text: str) -> bool:
    """Whether the last word or phrase, or a group of digits, is repeated. The speaker may have done so."""
    words = re.findall(r"\w+", text.casefold())
    return bool(_count_repeated_items(words) or _REPEATED_DIGITS.search(text))


def trim_loop(text: str) -> str:
    """Keep the first cycle of a loop that the token limit cut off."""
    characters = list(re.finditer(r"\w", text))
    repeated_count = _count_repeated_items([character[0].casefold() for character in characters])
    return text[: characters[-repeated_count].start()].rstrip(" ,，-") if repeated_count else text


def _count_repeated_items(items: Sequence[str]) -> int:
    """Return the length of the longest suffix that repeats the cycle before it, at least once in full."""
    longest = 0
    for period in range(1, len(items) // 2 + 1):
        length = 0
        while length + period < len(items) and items[-1 - length] == items[-1 - length - period]:
            length += 1
        if length >= period:
            longest = max(longest, length)
    return longest
