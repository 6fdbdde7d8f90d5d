"""Translates the messages of one turn into ESPHome voice assistant events. No I/O.

The events control the firmware: STT_VAD_END stops the microphone, ERROR stops the speaker, and RUN_END ends
the current run, even if that is a newer one.
"""

from dataclasses import dataclass, field
from typing import Literal

from gateway.pipeline import events
from gateway.pipeline.events import TerminalEvent, TurnCompleted, TurnFailed
from gateway.pipeline.playback import AudioFormat, ListeningStarted, ServerMessage

MAX_DISPLAY_CHARS = 1000  # devices have little memory, and display at most 500 bytes
IN_BAND_URL = "hearth:in-band"  # the firmware starts its speaker only if TTS_END has a URL

EventKind = Literal[
    "RUN_START", "WAKE_WORD_START", "WAKE_WORD_END", "STT_START", "STT_VAD_START", "STT_VAD_END", "STT_END",
    "INTENT_START", "INTENT_PROGRESS", "INTENT_END", "TTS_START", "TTS_END", "TTS_STREAM_START",
    "TTS_STREAM_END", "ERROR", "RUN_END",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class RunEvent:
    kind: EventKind
    data: dict[str, str] = field(default_factory=dict)


class EventTranslator:
    def __init__(self, url: str | None, *, awaits_wake_word: bool = False) -> None:
        """Without `url`, audio is sent in-band. With `awaits_wake_word`, the hub runs the detector."""
        self.awaits_wake_word = awaits_wake_word
        self.has_audio = False
        self.has_ended = False
        self._url = url
        self._listening = True
        self._filler = self._reply = ""

    def start_run(self) -> list[RunEvent]:
        started = RunEvent("RUN_START", {"url": self._url} if self._url else {})
        return [started, RunEvent("WAKE_WORD_START" if self.awaits_wake_word else "STT_START")]

    def translate_message(self, message: ServerMessage) -> list[RunEvent]:
        match message:
            case _ if self.has_ended:
                pass
            case ListeningStarted() if self.awaits_wake_word:
                self.awaits_wake_word = False
                return [RunEvent("WAKE_WORD_END"), RunEvent("STT_START")]
            case events.Transcript():
                transcript = RunEvent("STT_END", {"text": message.text[:MAX_DISPLAY_CHARS]})
                return [*self._stop_listening(), transcript, RunEvent("INTENT_START")]
            case events.FillerPhrase():
                self._filler = message.text
            case events.ReplyChunk():
                self._reply += message.text
            case AudioFormat() if not self.has_audio:
                self.has_audio = True
                return [*self._stop_listening(), *self._start_speaker()]
            case TurnCompleted() | TurnFailed():
                self.has_ended = True
                return self._end_run(message)
        return []

    @property
    def _display_text(self) -> str:
        return (self._reply.strip() or self._filler or "…")[:MAX_DISPLAY_CHARS]

    def _stop_listening(self) -> list[RunEvent]:
        listening, self._listening = self._listening, False
        return [RunEvent("STT_VAD_START"), RunEvent("STT_VAD_END")] if listening else []

    def _start_speaker(self) -> list[RunEvent]:
        if self._url:
            return [RunEvent("INTENT_PROGRESS", {"tts_start_streaming": "1"})]
        return [*self._build_tts_events(), RunEvent("TTS_STREAM_START")]

    def _build_tts_events(self) -> list[RunEvent]:
        url = self._url or IN_BAND_URL
        return [RunEvent("TTS_START", {"text": self._display_text}), RunEvent("TTS_END", {"url": url})]

    def _end_run(self, end: TerminalEvent) -> list[RunEvent]:
        failure = {"code": end.code.value, "message": end.message} if isinstance(end, TurnFailed) else {}
        cancelled = isinstance(end, TurnCompleted) and end.cancelled
        run_end = RunEvent("RUN_END", failure | ({"cancelled": "1"} if cancelled else {}))
        if not self.has_audio:
            return [RunEvent("ERROR", failure), run_end] if failure else [run_end]
        # A failure with a spoken message ends like a normal reply, since ERROR would stop its playback.
        continues = isinstance(end, TurnCompleted) and end.listen
        data = {"continue_conversation": str(int(continues)), "speech": self._display_text}
        intent_end = RunEvent("INTENT_END", data)
        if not self._url:
            return [intent_end, RunEvent("TTS_STREAM_END"), run_end]
        return [intent_end, run_end] if cancelled else [intent_end, *self._build_tts_events(), run_end]
