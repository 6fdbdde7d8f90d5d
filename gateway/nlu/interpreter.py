"""Converts an utterance to commands, in the context of the dialog."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from gateway.core.resources import DEFAULT_LANGUAGE
from gateway.core.settings import Settings
from gateway.fleet.device_registry import Caller, DeviceRegistry
from gateway.llm.embedding_model import TextEncoding
from gateway.nlu.command import (
    RETRACT,
    STOP,
    Commands,
    DialogContext,
    Interpretation,
    PendingQuestion,
)
from gateway.nlu.corrections import remove_superseded_values
from gateway.nlu.follow_up_parser import FollowUpParser, complete_question
from gateway.nlu.frames import IntentFrame
from gateway.nlu.grammar import GRAMMARS, Grammar
from gateway.nlu.intents import Utterance
from gateway.nlu.pauses import remove_pause_punctuation
from gateway.nlu.request_parser import MAX_COMMAND_CHARS, RequestParser
from gateway.nlu.sentence_parser import SentenceParser

MAX_DICTATION_CHARS = 10_000  # about ten minutes of speech
ANSWER_TIMEOUT_SECONDS = 60  # a pending question expires after this time


@dataclass
class Interpreter:
    """Blocks for a few milliseconds, and has no side effects."""

    parser: RequestParser
    settings: Settings
    devices: DeviceRegistry | None

    def __post_init__(self) -> None:
        self._sentences, self._follow_ups = SentenceParser(self.parser), FollowUpParser(self.parser)

    def interpret_text(
        self,
        text: str,
        now: float,
        caller: Caller,
        context: DialogContext,
        encoding: TextEncoding | None = None,
    ) -> Interpretation:
        pending, previous = context.pending, context.previous
        if pending and now - pending.asked_at >= ANSWER_TIMEOUT_SECONDS:
            pending = None
        dictation = pending if pending and pending.question.is_dictation else None
        if len(text) > (MAX_DICTATION_CHARS if dictation else MAX_COMMAND_CHARS):
            return Interpretation()
        utterance = self._create_utterance(text, now, caller)
        if not dictation and (fluent_text := _remove_disfluencies(text, utterance.grammar)) != text:
            utterance, encoding = utterance.replace_text(fluent_text), None
        utterance = self.parser.add_frame(utterance, encoding)
        request = replace(utterance.remove_affixes("connective"), is_slice=False)  # its frame still applies
        if pending and utterance.match_slots("refusal") is not None:
            return Interpretation((STOP,))
        if context.is_ringing and request.match_slots("silence") is not None:
            return Interpretation((STOP,))
        if context.is_ringing and (commands := self.parser.match_ringing_reference(request)):
            return Interpretation(commands)
        if request.match_slots("retraction") is not None:
            return self._interpret_retraction(request, pending, context)
        if commands := self.parser.match_interrupt(request):
            return Interpretation(commands)
        if dictation and (commands := self.parser.fill_slot(utterance, dictation)):
            return Interpretation(commands + dictation.deferred, refers_back=True)
        readings = (utterance,) if request.text == utterance.text else (utterance, request)
        if pending and (commands := self._match_answer(readings, pending)):
            return Interpretation(complete_question(commands, pending, previous), refers_back=True)
        if commands := self._follow_ups.match_follow_up(utterance, request, context):
            return Interpretation(commands, refers_back=True)
        result = self._sentences.parse_sentence(request)
        if commands := self._follow_ups.match_proposal(utterance, result, pending, previous):
            return Interpretation(commands, refers_back=True)
        earlier = previous.earlier if previous and not (result.commands and result.is_exact) else None
        if earlier and (commands := self._follow_ups.match_earlier(utterance, request, earlier)):
            return Interpretation(commands, refers_back=True)
        if previous and (
            commands := self._follow_ups.match_restatement(utterance, request, result.commands, previous)
        ):
            return replace(result, commands=commands, refers_back=True)
        return replace(result, candidate_tools=utterance.frame.candidates)

    def _create_utterance(self, text: str, now: float, caller: Caller) -> Utterance:
        local_time, grammar = datetime.fromtimestamp(now, self.settings.zone), GRAMMARS[DEFAULT_LANGUAGE]
        empty = Utterance("", "", grammar, local_time, caller, self.devices, IntentFrame(None))
        return empty.replace_text(text)

    def _interpret_retraction(
        self, request: Utterance, pending: PendingQuestion | None, context: DialogContext
    ) -> Interpretation:
        """A retraction, such as "forget it", reverts a write only if the previous turn made it."""
        previous = context.previous
        if previous and previous.has_written and not pending:  # a correction that asks has written nothing
            return Interpretation((RETRACT,), refers_back=True)
        if pending or request.match_slots("dismissal") is not None:
            return Interpretation((STOP,))
        if previous and not previous.is_interrupted:
            return Interpretation(self.parser.match_reference(request, previous), refers_back=True)
        return Interpretation(() if context.has_recent_turn else (RETRACT,))

    def _match_answer(self, readings: Sequence[Utterance], pending: PendingQuestion) -> Commands:
        """Try each reading in turn, unless it is a new request."""
        parser = self.parser
        for answer in readings:
            if not answer.normalized or answer.has_match("question"):
                continue
            if commands := parser.match_choice(answer, pending):
                return commands
            is_request = parser.match_templates(answer) or (
                answer.frame.tool and answer.has_match("hub_request")
            )
            if not is_request and (commands := parser.fill_slot(answer, pending)):
                return commands
        return ()


def _remove_disfluencies(text: str, grammar: Grammar) -> str:
    return remove_pause_punctuation(remove_superseded_values(text, grammar), grammar)
