"""Endpointing: the silence that ends an utterance, from its completeness and the cost of an early end."""

import re
from dataclasses import dataclass

import numpy as np

from gateway.agent.route_planner import EMERGENCY_TOOLS, RoutePlan
from gateway.locales.normalization import WORD
from gateway.nlu.completeness_model import Completeness, CompletenessModel
from gateway.nlu.frame_guard import is_read_tool
from gateway.nlu.grammar import normalize_utterance
from gateway.nlu.speech_acts import classify_speech_act

QUESTION_TIMEOUT_MS = 256
HELD_REPLY_TIMEOUT_MS = 672  # a write often follows a read or a greeting: "good night … lights off"
JOIN_TIMEOUT_MS = 800  # speech that resumes sooner continues the turn, unless its reply has started
WRITE_TIMEOUT_MS = 896  # exceeds a 600 ms pause plus the quiet edges of the words around it
STATEMENT_TIMEOUT_MS = 1216
LONG_STATEMENT_TIMEOUT_MS = 1408  # a narrator pauses for over a second between sentences
MIN_LONG_STATEMENT_WORDS = 8
INCOMPLETE_TIMEOUT_MS = 1792
WAKE_WORD_ONLY_TIMEOUT_MS = 5000  # users wait for feedback after the wake word
SPEECH_START_TIMEOUT_MS = 8000
# Probabilities that the utterance is incomplete. Timeouts are interpolated between them.
COMPLETE_PROBABILITY, UNCERTAIN_PROBABILITY, INCOMPLETE_PROBABILITY = 0.2, 0.7, 0.95

_CONTINUATION_PUNCTUATION = re.compile(r"(?:\.\.\.|[…,，、—-])$")


@dataclass(frozen=True, slots=True)
class SilenceTimeouts:
    """Milliseconds of silence, in ascending order."""

    action_ms: float  # the response may run tools
    reply_ms: float  # the utterance ends if the reply is ready
    final_ms: float  # the utterance ends

    @classmethod
    def from_timeout(cls, timeout_ms: float) -> SilenceTimeouts:
        return cls(timeout_ms, timeout_ms, timeout_ms)


@dataclass(frozen=True)
class EndpointPolicy:
    model: CompletenessModel

    def is_incomplete(self, text: str) -> bool:
        return self._predict_completeness(text).incomplete >= INCOMPLETE_PROBABILITY

    def select_timeouts(self, text: str, plan: RoutePlan | None) -> SilenceTimeouts:
        """`plan` is the route of the partial transcript `text`, or None if it was not routed."""
        if not text:
            return SilenceTimeouts.from_timeout(WAKE_WORD_ONLY_TIMEOUT_MS)
        completeness = self._predict_completeness(text)

        is_command, is_statement = bool(plan and plan.commands), classify_speech_act(text) == "statement"

        def interpolate_timeout(complete_ms: float) -> float:
            probabilities = (COMPLETE_PROBABILITY, UNCERTAIN_PROBABILITY, INCOMPLETE_PROBABILITY)
            timeouts = (complete_ms, max(complete_ms, JOIN_TIMEOUT_MS), INCOMPLETE_TIMEOUT_MS)
            return float(np.interp(completeness.incomplete, probabilities, timeouts))

        if plan and plan.command_tool == "stop":  # halts actuators at once, but "… the timer" may follow
            return SilenceTimeouts(0, WRITE_TIMEOUT_MS, WRITE_TIMEOUT_MS)
        if plan and plan.command_tool in EMERGENCY_TOOLS:
            return SilenceTimeouts.from_timeout(WRITE_TIMEOUT_MS)
        is_long = len(WORD.findall(text)) >= MIN_LONG_STATEMENT_WORDS
        if is_statement and is_long and not is_command:
            return SilenceTimeouts.from_timeout(interpolate_timeout(LONG_STATEMENT_TIMEOUT_MS))
        if plan and may_write(plan):
            return SilenceTimeouts.from_timeout(interpolate_timeout(WRITE_TIMEOUT_MS))
        if is_command or completeness.question > completeness.other:
            timeout_ms = interpolate_timeout(QUESTION_TIMEOUT_MS)
            reply_ms = max(timeout_ms, HELD_REPLY_TIMEOUT_MS) if is_command or is_statement else timeout_ms
            return SilenceTimeouts(timeout_ms, reply_ms, max(timeout_ms, JOIN_TIMEOUT_MS))
        return SilenceTimeouts.from_timeout(interpolate_timeout(STATEMENT_TIMEOUT_MS))

    def _predict_completeness(self, text: str) -> Completeness:
        return (
            Completeness(1, 0, 0)
            if _CONTINUATION_PUNCTUATION.search(text)
            else self.model.predict_completeness(text)
        )


def join_transcripts(preceding_text: str, text: str) -> str:
    """Return `text` alone if it is a request of its own."""
    normalized, grammar = normalize_utterance(text)
    return (
        f"{preceding_text} {text}"
        if preceding_text and grammar.has_match("continuation", normalized)
        else text
    )


def may_write(plan: RoutePlan) -> bool:
    """Also true for chat that resembles a write, which its remaining words may complete."""
    tools = [command.tool for command in plan.commands] or plan.candidate_tools[:1]
    is_read_only = all(tool == "repeat" or is_read_tool(tool) for tool in tools)
    return not is_read_only or plan.route == "tools" or plan.asks_privacy or bool(plan.unparsed)
