"""Classifies what an utterance does (asks, commands, forbids) from its syntax, whatever its subject."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, get_args

from gateway.nlu.grammar import Grammar, normalize_utterance

# In order of precedence.
# action: asks for a side effect, also politely: "can you turn off the light?", "don't let me forget".
# question: asks for information: "why is the light on", "tell me if I set an alarm".
# negation: asks not to do something: "don't set a timer".
# fiction: asks for words that are not the assistant's own statements: a story, a draft, a translation.
# content: asks for any other words: an explanation, advice, a search.
# wish: states a need that may imply an action: "I could use a coffee", "it's too dark".
# statement: anything else, including a fragment that depends on the previous turn.
SpeechAct = Literal["action", "question", "negation", "fiction", "content", "wish", "statement"]

MAX_CLASSIFIED_CHARS = 600  # longer input is mostly pasted text, so only its first request counts
# The first pattern that matches a clause determines its act.
_RULES: tuple[tuple[str, SpeechAct], ...] = (
    ("act_idiom", "statement"),
    ("act_indirect_action", "action"),
    ("act_negation", "negation"),
    ("act_fiction", "fiction"),
    ("act_question", "question"),
    ("act_content", "content"),
    ("act_action", "action"),
    ("act_wish", "wish"),
)
_QUOTATION = re.compile(r'"[^"]*"|“[^”]*”|「[^」]*」')
_SEGMENT = re.compile(r"(?:[^.,;!?。\n，；！？]|(?<=\w)[.,](?=\d)|\.(?=\w))+[?？]?")


def classify_speech_act(text: str) -> SpeechAct:
    """Return the dominant act of `text`: "why is it on? Turn it off" is an action."""
    return min(collect_speech_acts(text), key=get_args(SpeechAct).index)


def collect_speech_acts(text: str) -> frozenset[SpeechAct]:
    """Return the acts of all clauses of `text`. "statement" is returned only if there is no other."""
    return frozenset(_list_request_acts(text) or ["statement"])


def has_several_steps(text: str) -> bool:
    """Whether `text` makes more than one request, or one that depends on a condition."""
    normalized, grammar = normalize_utterance(text[:MAX_CLASSIFIED_CHARS])
    acts = [act for act in _list_request_acts(text) if act != "wish"]
    return len(acts) > 1 or (acts == ["action"] and grammar.has_match("act_condition", normalized))


@lru_cache(maxsize=4)  # several stages of a turn classify the same text
def _list_request_acts(text: str) -> tuple[SpeechAct, ...]:
    segments = _SEGMENT.findall(_QUOTATION.sub(" ", text[:MAX_CLASSIFIED_CHARS]))
    acts = tuple(act for segment in segments for act in _classify_segment(segment) if act != "statement")
    return acts[:1] if len(text) > MAX_CLASSIFIED_CHARS else acts


def _classify_segment(segment: str) -> Iterator[SpeechAct]:
    """Yield the acts of a text without inner punctuation."""
    normalized, grammar = normalize_utterance(segment)
    is_subordinate = False  # as "turn off the light" is in "did I lock up and turn off the light"
    for clause in grammar.patterns["act_conjunction"][0].split(normalized):
        act = _classify_clause(clause, grammar, has_question_mark=segment.endswith(("?", "？")))
        if not is_subordinate or act != "action" or grammar.has_match("act_request_marker", clause):
            yield act
        is_subordinate = is_subordinate or (act != "action" and grammar.has_match("act_governs_verb", clause))
        may_embed = not is_subordinate and act not in ("action", "negation")
        if may_embed and grammar.has_match("act_embedded_action", clause):
            yield "action"


def _classify_clause(clause: str, grammar: Grammar, *, has_question_mark: bool) -> SpeechAct:
    core = grammar.remove_matches("act_preamble", clause)
    if act := next((act for name, act in _RULES if grammar.has_match(name, core)), None):
        return act
    if grammar.has_match("act_request_marker", clause) and core:  # its verb is unknown: "can you sort it out"
        return "wish"
    return "question" if has_question_mark and grammar.has_match("act_declarative", core) else "statement"
