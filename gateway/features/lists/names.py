"""The names of lists."""

from gateway.locales.loader import load_locale_file
from gateway.nlu.grammar import GRAMMARS

SHOPPING, TO_DO = "shopping", "to-do"
LIST_NAMES: dict[str, dict[str, list[str]]] = load_locale_file("lists")  # by language, then by built-in list

_BUILT_IN_LISTS = {alias: key for names in LIST_NAMES.values() for key in names for alias in names[key]}
_SYNONYMS = {
    synonym: name
    for grammar in GRAMMARS.values()
    for name, synonyms in grammar.tables["list_synonyms"].items()
    for synonym in synonyms
}


def normalize_list_name(text: str) -> str:
    name = " ".join(text.casefold().split()).removesuffix(" list")
    return _BUILT_IN_LISTS.get(name, name)


def resolve_synonym(name: str) -> str:
    """Return the built-in list for a synonym such as "task", and any other `name` unchanged."""
    return _SYNONYMS.get(name, name)
