"""Parses the noun phrase that selects entities: "all the lights upstairs except the study"."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from gateway.features.home_assistant.terms import Term, TermType

MAX_PHRASES = 150  # tried per sentence: overlapping terms multiply the readings
MAX_UNKNOWN_TOKENS = 6

_LOCATION_TYPES: set[TermType] = {"area", "floor", "here", "everywhere"}
_HEAD_TYPES: set[TermType] = {"name", "kind", "pronoun", "unknown", *_LOCATION_TYPES}
_OPENING_TYPES: set[TermType] = {"article", "preposition", "conjunction", "exclusion"}  # none ends a phrase

type Phrase = tuple[Term, ...]
type Selector = dict[TermType, Term]  # one conjunct, such as "the kitchen lights"


@dataclass(frozen=True, slots=True)
class Target:
    selectors: Sequence[Selector] = ()
    exclusions: Sequence[Selector] = ()

    @property
    def term_types(self) -> set[TermType]:
        return {name for selector in self.selectors for name in selector}

    @property
    def name_score(self) -> int:
        """Higher for a reading that has more tokens in exact names."""
        names = [item["name"] for item in (*self.selectors, *self.exclusions) if "name" in item]
        return sum(-1 if term.is_inexact else term.end - term.start for term in names)


def parse_target(phrase: Sequence[Term]) -> Target | None:
    """The terms of a selector may be in any order. Returns None if they conflict."""
    selectors: list[Selector] = [{}]
    exclusions: list[Selector] = []
    current, follows_preposition = selectors, False
    for term in phrase:
        if term.type in ("article", "suffix"):
            continue
        # Otherwise "turn the lights on and the fan off" would have one target, and switch both off.
        if follows_preposition and term.type not in _LOCATION_TYPES:
            return None
        follows_preposition = term.type == "preposition"
        if term.type == "exclusion":
            current = exclusions
        elif term.type == "exclusion_end" or (term.type == "all" and any(exclusions)):
            current = selectors
        # Commas are lost, so a repeated type starts the next item: "kitchen, hall and study".
        is_next_item = term.type in ("name", "area", "floor") and current[-1].keys() & _HEAD_TYPES == {
            term.type
        }
        if is_next_item or term.type in ("exclusion", "conjunction"):
            current.append({})
        if term.type in current[-1] and term.type != "all":
            return None
        if term.type not in ("exclusion", "exclusion_end", "conjunction"):
            current[-1][term.type] = term
    if any("unknown" in selector for selector in selectors):
        return None
    return Target(
        *([item for item in items if item.keys() & _HEAD_TYPES] for items in (selectors, exclusions))
    )


def find_phrases(terms: Sequence[Term]) -> dict[tuple[int, int], list[Phrase]]:
    """Map each range of tokens to its readings as a target."""
    by_start = defaultdict[int, list[Term]](list)
    for term in terms:
        if term.type not in ("number", "zone"):
            by_start[term.start].append(term)

    def extend_phrase(phrase: Phrase) -> Iterator[tuple[Phrase, Target | None]]:
        yield phrase, (target := parse_target(phrase))
        for term in by_start.get(phrase[-1].end, ()) if target else ():
            yield from extend_phrase((*phrase, term))

    first_terms = [term for start in sorted(by_start) for term in by_start[start] if term.type != "suffix"]
    phrases = defaultdict[tuple[int, int], list[Phrase]](list)
    for phrase, target in islice(
        (item for term in first_terms for item in extend_phrase((term,))), MAX_PHRASES
    ):
        if target and (target.selectors or target.exclusions) and phrase[-1].type not in _OPENING_TYPES:
            phrases[phrase[0].start, phrase[-1].end].append(phrase)
    return phrases


def find_unknown_exclusions(terms: Sequence[Term], tokens: Sequence[str], space: str) -> list[Term]:
    """Any words after "all ... except" may be a name that is unknown, which the tool then asks about."""
    if not any(term.type == "all" for term in terms):
        return []
    return [
        Term("unknown", space.join(tokens[term.end : end]), term.end, end)
        for term in terms
        if term.type == "exclusion"
        for end in range(term.end + 1, min(term.end + MAX_UNKNOWN_TOKENS, len(tokens)) + 1)
    ]
