"""Converts the speech of one utterance to a transcript: the engine's hypothesis, rescored."""

from dataclasses import dataclass, replace
from functools import partial

from gateway.agent.dialog import DialogState, DialogStore
from gateway.agent.route_planner import RoutePlanner
from gateway.agent.tool_calling.confirmation import parse_answer
from gateway.agent.turn_context import TurnContext
from gateway.core.clock import Clock
from gateway.fleet.device_registry import Caller
from gateway.locales import LANGUAGES
from gateway.locales.normalization import normalize_transcript, to_simplified
from gateway.nlu.command import Commands
from gateway.rescoring.rescorer import rescore_hypothesis
from gateway.rescoring.vocabulary import TermGroup, Vocabulary, select_hotwords
from gateway.speech.asr import AsrHints, Hypothesis
from gateway.speech.asr.async_stream import AsyncAsrStream
from gateway.speech.codecs import Samples
from gateway.speech.engines import SpeechEngines
from gateway.speech.wake_word import strip_wake_word

CERTAIN_CONFIDENCE = 0.96  # a hypothesis above this is not rescored


@dataclass(frozen=True, slots=True)
class Transcription:
    text: str = ""
    is_doubtful: bool = False  # the user may have said something else, so its commands need confirmation


@dataclass(frozen=True)
class Transcriber:
    engines: SpeechEngines
    vocabulary: Vocabulary
    planner: RoutePlanner
    dialogs: DialogStore
    clock: Clock

    async def open_stream(
        self, caller: Caller, wake_word: str | None = None, *, is_request: bool = False
    ) -> TranscriptionStream:
        """`wake_word` is set if the speech starts with it. `is_request` is set if the hub will respond."""
        groups = await self.vocabulary.list_term_groups(caller)
        written_wake_word = wake_word and wake_word.replace("_", " ").title()
        hints = AsrHints(hotwords=select_hotwords(groups), wake_word=written_wake_word)
        stream = await self.engines.open_asr_stream(caller.language, hints)
        return TranscriptionStream(self, stream, caller, groups, wake_word, is_request)


@dataclass(frozen=True)
class TranscriptionStream:
    transcriber: Transcriber
    stream: AsyncAsrStream
    caller: Caller
    term_groups: list[TermGroup]
    wake_word: str | None
    is_request: bool

    async def feed(self, speech: Samples) -> None:
        await self.stream.feed(speech)

    async def transcribe_speech(self) -> Transcription:
        """Transcribe the speech so far. More may be fed afterwards."""
        hypothesis, dialog = (
            await self.stream.decode_speech(),
            self.transcriber.dialogs.get_state(self.caller),
        )
        return await self.transcriber.engines.model_executor.run(
            partial(self._create_transcription, hypothesis, dialog)
        )

    def _create_transcription(self, hypothesis: Hypothesis, dialog: DialogState) -> Transcription:
        hypothesis = replace(hypothesis, text=to_simplified(hypothesis.text))
        original_text = self._strip_wake_word(hypothesis.text)
        if (
            not original_text
            or normalize_transcript(original_text) in LANGUAGES[self.caller.language].noise_transcripts
        ):
            return Transcription()
        is_certain = hypothesis.scorer and hypothesis.confidence > CERTAIN_CONFIDENCE
        is_dictation = dialog.question and dialog.question.question.is_dictation
        if is_certain or is_dictation or self._answers_confirmation(original_text, dialog):
            return Transcription(original_text)
        parse_commands = partial(self._parse_commands, dialog)
        result = rescore_hypothesis(hypothesis, self.caller.language, self.term_groups, parse_commands)
        if self.is_request and result.doubtful_request:
            return Transcription(self._strip_wake_word(result.doubtful_request), is_doubtful=True)
        text = self._strip_wake_word(result.text)
        # Consent must have been heard, not inferred.
        return Transcription(original_text if self._answers_confirmation(text, dialog) else text)

    def _parse_commands(self, dialog: DialogState, text: str) -> Commands:
        now = self.transcriber.clock.get_time()
        plan = self.transcriber.planner.plan_route(self._strip_wake_word(text), now, dialog, self.caller)
        return () if plan.unparsed else plan.commands

    def _answers_confirmation(self, text: str, dialog: DialogState) -> bool:
        return parse_answer(TurnContext("", self.caller, text), dialog.confirmation) is not None

    def _strip_wake_word(self, text: str) -> str:
        return strip_wake_word(text, self.wake_word) if self.wake_word else text
