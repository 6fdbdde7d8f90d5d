"""The interface through which a package contributes the household's names to ASR."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol, Self

from gateway.core.injection import Discovered
from gateway.fleet.device_registry import Caller

# The language model has a token for each kind, and so knows where a term can occur. "other" fits anywhere.
type TermKind = Literal["person", "room", "device", "item", "list", "label", "other"]

MAX_GROUP_TERMS = 2000  # bounds the time to index and search a group
MAX_TERM_CHARS = 40  # a longer text is a sentence, which is not repeated verbatim
MAX_HOTWORDS = 40


@dataclass(frozen=True, slots=True)
class TermGroup:
    """Terms that are equally probable, so a term of a small group is more probable than one of a large."""

    kind: TermKind
    terms: tuple[str, ...]
    are_hotwords: bool = False  # they also bias the engine's own decoding

    @classmethod
    def from_texts(cls, kind: TermKind, texts: Iterable[str | None], *, are_hotwords: bool = False) -> Self:
        terms = dict.fromkeys(text for text in texts if text and len(text) <= MAX_TERM_CHARS)
        return cls(kind, tuple(terms)[:MAX_GROUP_TERMS], are_hotwords)


class VocabularySource(Protocol):
    """A subclass with a `position` in a package's `vocabulary` module is read at the start of each turn."""

    async def list_term_groups(self, caller: Caller) -> Sequence[TermGroup]:
        """Return only what `caller` may see, since a term can appear in the transcript."""


@dataclass(frozen=True)
class Vocabulary:
    sources: Annotated[Sequence[VocabularySource], Discovered("vocabulary")]

    async def list_term_groups(self, caller: Caller) -> list[TermGroup]:
        return [group for source in self.sources for group in await source.list_term_groups(caller)]


def select_hotwords(groups: Sequence[TermGroup]) -> list[str]:
    """A generated name such as "Speaker 2" is omitted, since it would bias the engine toward its number."""
    terms = (
        term
        for group in groups
        for term in (group.terms[:MAX_HOTWORDS] if group.are_hotwords else ())
        if group.kind == "other" or not any(map(str.isdigit, term))
    )
    return list(dict.fromkeys(terms))[:MAX_HOTWORDS]
