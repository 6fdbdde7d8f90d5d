"""Compiles the pattern lists of a locale file into one regular expression per list."""

import re

from gateway.locales.loader import load_locale_file


def load_patterns(file_name: str) -> dict[str, re.Pattern[str]]:
    """Return one pattern per list name, as the union of that list in every language.

    Households mix languages, so every language applies to every text. A file's `edge` is its word boundary.
    """
    alternatives: dict[str, list[str]] = {}
    for lists in load_locale_file(file_name).values():
        boundary = lists.pop("edge")
        for name, entries in lists.items():
            alternatives.setdefault(name, []).append(f"{boundary}(?:{'|'.join(entries)}){boundary}")
    # No caller reads the groups, and capturing them would double the search time.
    return {
        name: re.compile(re.sub(r"\((?!\?)", "(?:", "|".join(parts))) for name, parts in alternatives.items()
    }
