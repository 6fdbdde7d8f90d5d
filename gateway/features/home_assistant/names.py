"""Splits text into tokens, and computes the keys by which spoken names are compared."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache

from gateway.features.home_assistant.language_data import load_language_data
from gateway.locales.normalization import HAN
from gateway.nlu.grammar import GRAMMARS, normalize_utterance

_TOKEN = re.compile(rf"[{HAN}]|-?\d+(?:\.\d+)?|(?:[^\W\d{HAN}]|')+|\S")


def split_tokens(normalized: str) -> list[str]:
    """A token is a word, a number, a Chinese character or a symbol."""
    return _TOKEN.findall(normalized)


@lru_cache(maxsize=256)  # each query repeats the same few names and rooms
def get_name_key(name: str) -> str:
    """Return a key that ignores case, accents, spacing, punctuation, filler words and numeral spelling."""
    return join_keys(map(get_token_key, split_tokens(normalize_utterance(name)[0])))


def get_token_key(token: str) -> str:
    """Return "" for a filler word or a symbol."""
    if (key := _load_token_keys().get(token)) is not None:
        return key
    if token.isascii() and token.isalnum():
        return token
    return "".join(char for char in unicodedata.normalize("NFKD", token) if char.isalnum() or char == ".")


def join_keys(keys: Iterable[str]) -> str:
    """Keeps a space between two numbers, so that "lamp 1 2" differs from "lamp 12"."""
    joined = ""
    for key in keys:
        joined += f" {key}" if joined[-1:].isdigit() and key[:1].isdigit() else key
    return joined


@cache
def _load_token_keys() -> dict[str, str]:
    tables = [grammar.tables[name] for grammar in GRAMMARS.values() for name in ("digits", "ordinals")]
    fillers = {word: "" for language in load_language_data().values() for word in language.name_fillers}
    return {word: str(value) for table in tables for word, value in table.items()} | fillers
