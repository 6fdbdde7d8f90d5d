"""Detects claims and promises of an action in an LLM's text, whole or streamed. No I/O."""

import re
from enum import IntEnum

from gateway.nlu.grammar import normalize_utterance

MAX_CLAUSE_CHARS = 400  # of a longer clause only the end is searched, which bounds the work per chunk

_QUOTATION = re.compile(r'"[^"\n]*"?|“[^”]*”?|「[^」]*」?')
_CLAUSE_END = re.compile(r"[.,;:!?…](?!\w)|[\n—。，；：！？]| - ")
_LAST_WORD = re.compile(r"[A-Za-z0-9'’]*\Z")


class Sensitivity(IntEnum):
    """The more the request looks like an action, the more forms count as claims."""

    NONE = 0
    EXPLICIT = 1  # "I've set a timer"
    IMPLIED = 2  # "Done", "Calling mum"
    POSSIBLE = 3  # "There you go"


def has_claim(text: str, sensitivity: Sensitivity) -> bool:
    """Quotations are ignored."""
    clauses = _CLAUSE_END.split(_mask_quotations(text))
    return any(_match_clause(clause, "claim_{}", sensitivity) for clause in clauses)


class ClaimGate:
    """Passes streamed text through up to its first claim, holding back only what could start one."""

    def __init__(self, sensitivity: Sensitivity) -> None:
        self.is_closed = False  # a claim was found, and nothing more will pass
        self._sensitivity = sensitivity
        self._text = ""
        self._clause_start = self._released_end = 0

    def feed(self, chunk: str, *, final: bool = False) -> str:
        self._text += chunk
        masked, start = _mask_quotations(self._text), self._released_end
        ends = [boundary.end() for boundary in _CLAUSE_END.finditer(masked, self._clause_start)]
        for end in ends + [len(masked)] * final:
            self.is_closed = self.is_closed or has_claim(masked[self._clause_start : end], self._sensitivity)
            if not self.is_closed:
                self._clause_start = self._released_end = end
        if not self.is_closed and self._is_harmless(masked[self._clause_start :]):
            self._released_end = len(masked)
        return self._text[start : self._released_end]

    def _is_harmless(self, clause: str) -> bool:
        """Whether an unfinished clause neither is a claim nor could become one with its next word."""
        complete_words = _LAST_WORD.sub("", clause[-MAX_CLAUSE_CHARS:])
        if self._sensitivity and clause.strip() and not complete_words.strip():
            return False  # "Do" may become "Done"
        # The last word is tested both ways, because it may or may not be complete.
        sensitivity = min(self._sensitivity, Sensitivity.IMPLIED)
        is_start = any(
            _match_clause(text, "claim_{}_start", sensitivity) for text in (clause, complete_words)
        )
        return not (is_start or has_claim(clause, self._sensitivity))


def matches_pattern(name: str, text: str) -> bool:
    """Search `text` for the patterns called `name`, in the grammar of its script."""
    normalized, grammar = normalize_utterance(text)
    return grammar.has_match(name, normalized)


def _mask_quotations(text: str) -> str:
    return _QUOTATION.sub(lambda match: "_" * len(match[0]), text)


def _match_clause(clause: str, name_template: str, sensitivity: Sensitivity) -> bool:
    normalized, grammar = normalize_utterance(clause[-MAX_CLAUSE_CHARS:])
    levels = (level for level in Sensitivity if Sensitivity.NONE < level <= sensitivity)
    return any(grammar.has_match(name_template.format(level.name.lower()), normalized) for level in levels)
