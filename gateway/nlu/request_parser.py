"""Parses one self-contained request: first with the exact templates, then with the intent model."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from gateway.core.injection import Discovered
from gateway.llm.embedding_model import EmbeddingModel, TextEncoding
from gateway.nlu.command import Command, Commands, PendingQuestion, PreviousCommand, mark_doubtful
from gateway.nlu.frame_guard import is_requested, needs_confirmation, promote_candidate
from gateway.nlu.frames import IntentFrame
from gateway.nlu.intent_model import IntentModel
from gateway.nlu.intents import Amendment, IntentMatcher, MatchResult, Utterance

MAX_COMMAND_CHARS = 300


@dataclass(frozen=True)
class RequestParser:
    """Dispatches to the features' matchers. Each method returns an empty tuple if none matches."""

    matchers: Annotated[Sequence[IntentMatcher], Discovered("intents")]
    model: IntentModel
    encoder: EmbeddingModel

    def add_frame(self, utterance: Utterance, encoding: TextEncoding | None = None) -> Utterance:
        if len(utterance.text) > MAX_COMMAND_CHARS:
            return utterance.with_frame(IntentFrame(None))
        encoding = encoding or self.encoder.encode_text(utterance.text)
        return utterance.with_frame(self.model.predict_frame(utterance.text, encoding))

    def match_interrupt(self, utterance: Utterance) -> Commands:
        matchers = [matcher for matcher in self.matchers if matcher.interrupts]
        if commands := _find_match(matchers, lambda matcher: matcher.match_request(utterance)):
            return commands
        is_predicted = not utterance.frame.is_doubtful and any(
            utterance.frame.tool in matcher.tools for matcher in matchers
        )
        return self.resolve_frame(utterance) if is_predicted else ()

    def match_templates(self, utterance: Utterance) -> Commands:
        return _find_match(self.matchers, lambda matcher: matcher.match_request(utterance))

    def resolve_frame(self, utterance: Utterance) -> Commands:
        """A slice is encoded again, unless the frame of the whole text shows that it is chat."""
        frame = utterance.frame
        may_be_command = frame.tool or frame.candidates or utterance.has_match("hub_request")
        if utterance.normalized and (not utterance.text_frame or (utterance.is_slice and may_be_command)):
            utterance = self.add_frame(utterance)
        if not is_requested(utterance := promote_candidate(utterance)):
            return ()
        commands = self._dispatch_call(utterance.frame.tool, lambda matcher: matcher.resolve_frame(utterance))
        return mark_doubtful(commands) if needs_confirmation(utterance) else commands

    def match_choice(self, utterance: Utterance, pending: PendingQuestion) -> Commands:
        return self._dispatch_call(
            pending.command.tool, lambda matcher: matcher.match_choice(utterance, pending)
        )

    def fill_slot(self, utterance: Utterance, pending: PendingQuestion) -> Commands:
        return self._dispatch_call(
            pending.command.tool, lambda matcher: matcher.fill_slot(utterance, pending)
        )

    def match_reference(self, utterance: Utterance, previous: PreviousCommand) -> Commands:
        tool = previous.command.tool
        return self._dispatch_call(tool, lambda matcher: matcher.match_reference(utterance, previous))

    def match_ringing_reference(self, utterance: Utterance) -> Commands:
        return _find_match(self.matchers, lambda matcher: matcher.match_ringing_reference(utterance))

    def amend_command(self, fragment: Utterance, command: Command, kind: Amendment) -> Commands:
        return self._dispatch_call(
            command.tool, lambda matcher: matcher.amend_command(fragment, command, kind)
        )

    def _dispatch_call(self, tool: str | None, call: Callable[[IntentMatcher], MatchResult]) -> Commands:
        return _find_match((matcher for matcher in self.matchers if tool in matcher.tools), call)


def _find_match(matchers: Iterable[IntentMatcher], call: Callable[[IntentMatcher], MatchResult]) -> Commands:
    for matcher in matchers:
        with suppress(ValueError, OverflowError):
            if result := call(matcher):
                return (result,) if isinstance(result, Command) else tuple(result)
    return ()
