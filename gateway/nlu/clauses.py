"""Splits a compound request into clauses, by their first words. No I/O."""

from gateway.nlu.grammar import Grammar, normalize_utterance

MAX_CLAUSES = 6  # any further requests remain in the last clause


def split_clauses(text: str, grammar: Grammar) -> list[slice]:
    """Return the range of each clause, without conjunctions. `text` is case-folded, with its punctuation."""
    clauses, start = list[slice](), 0
    for boundary in grammar.patterns["clause_boundary"][0].finditer(text):
        left, right = (
            _normalize_part(part, grammar)
            for part in (text[start : boundary.start()], text[boundary.end() :])
        )
        has_request = bool(clauses) or grammar.has_match("request_start", left)
        if left and has_request and len(clauses) < MAX_CLAUSES - 1 and _starts_clause(left, right, grammar):
            clauses.append(slice(start, boundary.start()))
            start = boundary.end()
    return [*clauses, slice(start, len(text))]


def _starts_clause(left: str, right: str, grammar: Grammar) -> bool:
    if grammar.has_match("modifier_clause", right):
        return False
    if grammar.has_match("elliptical_clause", f"{left}|{right}"):
        return True
    # In "remind me to feed the cat and turn off the oven", the second verb is part of the reminder.
    if grammar.has_match("dictation", left):
        return grammar.has_match("hub_request", right)
    return grammar.has_match("request_start", right)


def _normalize_part(text: str, grammar: Grammar) -> str:
    return grammar.remove_matches("courtesy", normalize_utterance(text, grammar.code)[0])
