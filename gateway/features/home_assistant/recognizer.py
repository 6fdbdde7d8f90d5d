"""Recognizes a sentence with hassil. It only reports the possible readings, and decides nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, product

from hassil import (
    RangeSlotList,
    RecognizeResult,
    SlotList,
    TextChunk,
    TextSlotList,
    TextSlotValue,
    recognize_all,
)
from hassil.intents import Intent

from gateway.core.declarations import Json
from gateway.features.home_assistant.actions import SERVICES
from gateway.features.home_assistant.entities import EntityResolver
from gateway.features.home_assistant.names import get_token_key, split_tokens
from gateway.features.home_assistant.registry import CLASS_KINDS
from gateway.features.home_assistant.targets import (
    Target,
    find_phrases,
    find_unknown_exclusions,
    parse_target,
)
from gateway.features.home_assistant.template_index import TemplateIndex, get_stem
from gateway.features.home_assistant.templates import Meaning, load_templates
from gateway.features.home_assistant.terms import Term, TermType, Vocabulary, find_names, find_numbers
from gateway.locales import LANGUAGES
from gateway.nlu.grammar import GRAMMARS

_NAME_TYPES = ("name", "area", "floor", "zone")  # each is also a slot list of the library
_SCOPE_TYPES: set[TermType] = {"all", "everywhere", "here"}
_PHRASE_SLOTS = ("target", "name", "area", "floor")  # each value is a list of alternative phrases
_KIND_SLOTS = ("device_class", "domain")
_ARGUMENT_SLOTS = {"color": "color", "state": "state", "mode": "mode", "fan_mode": "mode"}  # others: `value`


@dataclass(frozen=True, slots=True)
class Reading:
    meaning: Meaning
    actions: tuple[str, ...]
    target: Target
    arguments: dict[str, Json]  # of the tool, except for the action and the target


class Recognizer:
    """hassil gets slot lists that hold only the sentence's own terms, so its cost ignores the home's size."""

    def __init__(self, code: str) -> None:
        self.data, self._shared, templates = load_templates(code)
        self._grammar, self._space = GRAMMARS[code], LANGUAGES[code].space
        self._vocabulary = Vocabulary(self.data.iterate_phrases())
        self._skipped_tokens = {token for word in self._shared.skip_words for token in split_tokens(word)}
        lists = self._shared.slot_lists.items()
        # Hearth's number parser fills the library's ranges.
        self._ranges = {name: item for name, item in lists if isinstance(item, RangeSlotList)}
        self._number_symbols = [f"{{{name}}}" for name in ("number", *self._ranges)]
        static_lists = {
            name: [value.text_in for value in item.values]
            for name, item in lists
            if isinstance(item, TextSlotList)
        }
        self._index = TemplateIndex(templates, self._shared.expansion_rules, static_lists)

    def may_control_device(self, normalized: str, resolver: EntityResolver) -> bool:
        """A cheap filter, so that most sentences skip the slow time parser."""
        if not self.data.cue.search(normalized):
            return False
        terms = self._find_terms(split_tokens(normalized), resolver)
        return any(term.type in ("name", "kind", "area", "floor", "pronoun") for term in terms)

    def is_question(self, normalized: str, text: str) -> bool:
        """Whether a sentence that looks like a request only asks or remarks: "lights on?"."""
        is_marked = text.rstrip().endswith(("?", "？")) or self.data.statement.search(normalized)
        is_request = self.data.imperative.search(normalized) or self.data.polite_request.search(text)
        return bool(is_marked and not is_request)

    def simplify_request(self, normalized: str, text: str) -> str:
        """Replace an idiom ("lights, please"), or remove a request's reason ("it's dark, lights on")."""
        for pattern, paraphrase in self.data.paraphrases.items():
            if pattern.fullmatch(text.strip()):
                return paraphrase
        for reason in self.data.reason.finditer(normalized):
            head, tail = normalized[: reason.start()].strip(), normalized[reason.end() :].strip()
            if not (head and tail) and self.data.cue.search(head + tail):  # otherwise it is the request
                return head + tail
        return normalized

    def strip_answer(self, normalized: str) -> str:
        """Remove the words that do not tell entities apart: "the one in the hall" becomes "hall"."""
        tokens = split_tokens(normalized)
        terms = [
            term
            for term in self._vocabulary.find_terms(tokens)
            if term.type in ("article", "preposition", "suffix") or term.value == "unspecified"
        ]
        removed = {index for term in terms for index in range(term.start, term.end)}
        return self._space.join(token for index, token in enumerate(tokens) if index not in removed)

    def recognize_text(self, normalized: str, resolver: EntityResolver) -> list[Reading]:
        tokens = split_tokens(normalized)
        terms = self._find_terms(tokens, resolver)
        terms += chain(
            find_numbers(tokens, self._grammar, self._space),
            find_unknown_exclusions(terms, tokens, self._space),
        )
        if not (tokens and (mask := self._index.match_symbols(self._list_symbols(tokens, terms)))):
            return []
        values = self._build_slot_values(tokens, terms, resolver)
        templates = self._index.list_templates(mask, (name for name in values if not values[name]))
        intents = replace(self._shared, intents={"home": Intent("home", templates)})
        slot_lists: dict[str, SlotList] = {name: TextSlotList(name, items) for name, items in values.items()}
        results = recognize_all(self._space.join(tokens), intents, slot_lists)
        return [
            reading
            for result in results
            if not self._is_device_name_only(result, tokens)
            for reading in _convert_result(result, terms)
        ]

    def _is_device_name_only(self, result: RecognizeResult, tokens: Sequence[str]) -> bool:
        """The library turns on a device that is only named, but "the kettle" may answer another question."""
        if "name" not in result.entities:
            return False
        [(term,)] = result.entities["name"].value
        if result.context["domain"] in ("scene", "script") and not term.is_inexact:
            return False
        other_tokens = {*tokens[: term.start], *tokens[term.end :]} - self._skipped_tokens
        return not any(map(get_token_key, other_tokens))

    def _find_terms(self, tokens: list[str], resolver: EntityResolver) -> list[Term]:
        names = [
            term._replace(is_inexact=True) if self.data.generic_name.search(term.value) else term
            for term in find_names(tokens, resolver, self._space, self.data.plural_suffix)
        ]
        return [*names, *self._vocabulary.find_terms(tokens)]

    def _list_symbols(self, tokens: Sequence[str], terms: Sequence[Term]) -> list[list[str]]:
        symbols = [[get_stem(token)] for token in tokens]
        for term in terms:
            for index in range(term.start, term.end):
                symbols[index] += (
                    self._number_symbols if term.type == "number" else [f"{{{term.type}}}", "{target}"]
                )
        return [
            item for item, token in zip(symbols, tokens, strict=True) if token not in self._skipped_tokens
        ]

    def _build_slot_values(
        self, tokens: Sequence[str], terms: Sequence[Term], resolver: EntityResolver
    ) -> dict[str, list[TextSlotValue]]:
        values: dict[str, list[TextSlotValue]] = {
            name: [] for name in ("target", "number", *_NAME_TYPES, *self._ranges)
        }

        def add_value(name: str, start: int, end: int, value: object, **context: str) -> None:
            values[name].append(TextSlotValue(TextChunk(self._space.join(tokens[start:end])), value, context))

        for (start, end), phrases in find_phrases(terms).items():
            add_value("target", start, end, phrases)
        for term in terms:
            if term.type == "name":
                for domain in dict.fromkeys(
                    entity.domain for entity in resolver.get_named_entities(term.value)
                ):
                    add_value("name", term.start, term.end, [(term,)], domain=domain)
            elif term.type in ("area", "floor"):
                add_value(term.type, term.start, term.end, [(term,)])
            elif term.type in ("zone", "number"):
                add_value(term.type, term.start, term.end, term.value)
            for name, limits in self._ranges.items() if term.type == "number" else ():
                if limits.start <= term.value <= limits.stop:
                    add_value(name, term.start, term.end, term.value * int(limits.multiplier or 1))
        return values


@cache
def load_recognizer(code: str) -> Recognizer:
    """Blocks for about 0.3 s on the first call for a language."""
    return Recognizer(code)


def _convert_result(result: RecognizeResult, terms: Sequence[Term]) -> Iterator[Reading]:
    meaning: Meaning = (result.intent_metadata or {})["meaning"]
    slots = {name: entity.value for name, entity in result.entities.items() if name not in _PHRASE_SLOTS}
    arguments = meaning.arguments | {
        _ARGUMENT_SLOTS.get(name, "value"): value for name, value in slots.items() if name not in _KIND_SLOTS
    }
    actions, implied_terms = meaning.actions, list[Term]()
    if meaning.is_library:
        # HassTurnOff unlocks a lock, so a library action must not reach a namesake in another domain.
        domain = result.context.get("domain") or slots.get("domain")
        actions = tuple(item for item in actions if item == "ask" or not domain or domain in SERVICES[item])
        if not actions:
            return
        if "volume_step" in slots:  # "up", "down" or a signed number
            step = arguments.pop("value")
            actions = ("increase" if step == "up" or (step != "down" and step > 0) else "decrease",)
            arguments |= {} if isinstance(step, str) else {"value": abs(step)}
        # The library has no slots for these words, and reads "all the fans" as those in the room.
        scopes = {term.type for term in terms} & _SCOPE_TYPES
        implied_terms = [Term(scope, "", 0, 0) for scope in scopes]
        if kind := slots.get("device_class") or slots.get("domain"):
            implied_terms.append(Term("kind", CLASS_KINDS.get(kind, kind), 0, 0))
    for phrases in product(*(item.value for item in result.entities_list if item.name in _PHRASE_SLOTS)):
        # A slot boundary ends an exclusion that precedes the verb.
        joined = [term for phrase in phrases for term in (*phrase, Term("exclusion_end", "", 0, 0))]
        if target := parse_target(joined + implied_terms):
            yield Reading(meaning, actions, target, arguments)
