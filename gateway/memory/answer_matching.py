"""Rule-based check that a memory answers a question, and does not merely share its topic."""

from gateway.memory.language_data import MEMORY_LOCALES, matches_cue
from gateway.memory.ranking import MemoryMatch
from gateway.memory.records import Memory, get_implied_terms
from gateway.memory.text_analysis import extract_terms, fold_text, has_han

MIN_PARTIAL_MATCH_CONFIDENCE = 0.6  # for a memory that lacks some of the question's keywords
MIN_CROSS_LANGUAGE_CONFIDENCE = 0.55  # embedding similarity only, because no keyword can match
MIN_KEYWORD_COVERAGE = 0.75

_QUESTION_TERMS = frozenset(
    term for locale in MEMORY_LOCALES.values() for term in extract_terms(locale.question_words)
)
_SYNONYM_GROUPS = [
    set(extract_terms(group)) for locale in MEMORY_LOCALES.values() for group in locale.synonyms
]


def is_memory_question(text: str) -> bool:
    """False for live data (weather, calendar, device state), which a stored statement cannot answer."""
    normalized = fold_text(text)
    if not matches_cue("asks_value", normalized) or matches_cue("general_question", normalized):
        return False
    return not matches_cue("live_data", normalized) and bool(_extract_keywords(text))


def answers_question(question: str, match: MemoryMatch) -> bool:
    memory, normalized = match.memory, fold_text(question)
    if memory.labels.untrusted or not _has_expected_type(normalized, memory):
        return False
    if matches_cue("first_person", fold_text(memory.text)) and not matches_cue("definite", normalized):
        return False  # "what is a dentist?" is not about "my dentist"
    if matches_cue("first_person", normalized) and _is_about_other_person(normalized, memory):
        return False  # "when is my birthday?" is not about Tom's
    if has_han(question) != has_han(memory.text):
        return match.confidence >= MIN_CROSS_LANGUAGE_CONFIDENCE
    keywords, terms = (
        _extract_keywords(question),
        {*extract_terms(memory.text), *get_implied_terms(memory.text)},
    )
    shared = keywords & terms.union(*(group for group in _SYNONYM_GROUPS if group & terms))
    is_similar = match.confidence >= MIN_PARTIAL_MATCH_CONFIDENCE
    return shared == keywords or (is_similar and len(shared) >= MIN_KEYWORD_COVERAGE * len(keywords))


def _is_about_other_person(question: str, memory: Memory) -> bool:
    """Whether `memory` is about a person whom `question` does not name."""
    matches = (locale.third_person.match(fold_text(memory.text)) for locale in MEMORY_LOCALES.values())
    return any(match and match[1] not in question for match in matches)


def _extract_keywords(question: str) -> set[str]:
    """Omits Chinese bigrams, which span word boundaries that differ in the answer."""
    terms = set(extract_terms(question)) - _QUESTION_TERMS
    return {term for term in terms if len(term) == 1 or not has_han(term)}


def _has_expected_type(question: str, memory: Memory) -> bool:
    """A question about a location or a time requires a memory that contains one."""
    text = fold_text(memory.text)
    if matches_cue("asks_where", question):
        return matches_cue("has_location", text)
    if matches_cue("asks_when", question):
        return bool(memory.dated_text) or matches_cue("has_date", text) or matches_cue("has_time", text)
    return True
