"""Detects how an utterance relates to the previous turn. Every `text` argument must be normalized."""

import re

from gateway.locales.normalization import normalize_text, split_words
from gateway.locales.routing_patterns import PATTERNS

REPLY_TAIL_CHARS = 300  # only the end of a reply can hold a pending question
_SENTENCE = re.compile(r"[^.!?。！？]+[.!?。！？]*")
_TAIL_SENTENCE_COUNT = 2  # "Which one? I found three."
_MAX_FRAGMENT_WORDS = 3  # shorter than any utterance that starts a new topic


def ends_with_question(reply: str) -> bool:
    """Whether `reply` ends with a question that expects a specific answer, unlike "anything else?"."""
    return any(
        sentence.endswith(("?", "？")) and not PATTERNS.open_offer.search(normalize_text(sentence))
        for sentence in _SENTENCE.findall(reply[-REPLY_TAIL_CHARS:])[-_TAIL_SENTENCE_COUNT:]
    )


def is_answer(text: str) -> bool:
    """Given a pending question, whether `text` neither closes the exchange nor changes the subject."""
    if PATTERNS.closing.search(text):
        return bool(PATTERNS.affirmation.search(text))
    return not PATTERNS.self_contained.search(text)


def is_follow_up(text: str) -> bool:
    """Whether `text` needs the previous turn to be understood, like "and tomorrow?" or "cancel that"."""
    if PATTERNS.closing.search(text):
        return False
    return bool(
        PATTERNS.explicit_reference.search(text)
        or PATTERNS.unresolved_pronoun.search(_mask_dummy_pronouns(text))
        or (PATTERNS.elliptical.search(text) and not PATTERNS.self_contained.search(text))
    )


def may_continue_topic(text: str, *, is_chat: bool) -> bool:
    """A looser test than `is_follow_up`, since a false positive only makes one turn local-only."""
    if PATTERNS.closing.search(text):
        return False
    if PATTERNS.topic_follow_up.search(text):
        return True
    is_fragment = len(split_words(text)) <= _MAX_FRAGMENT_WORDS
    return is_chat and (is_fragment or bool(PATTERNS.pronoun.search(_mask_dummy_pronouns(text))))


def _mask_dummy_pronouns(text: str) -> str:
    return PATTERNS.dummy_pronoun.sub("_", text)
