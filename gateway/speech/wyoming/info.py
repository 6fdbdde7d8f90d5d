"""Selects a model or a voice from a server's `info` event. No I/O."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from gateway.core.wyoming_frames import get_base_language
from gateway.speech.wyoming.client import WyomingError

MAX_LISTED_NAMES = 8  # in an error message
MAX_NAME_CHARS = 60  # likewise


class Artifact(BaseModel, frozen=True):
    """An ASR model or a TTS voice."""

    name: str
    installed: bool = True
    languages: list[str] | None = None

    def find_language_tag(self, language: str) -> str | None:
        """Return the server's spelling of `language`. An artifact that lists no language supports any."""
        tags = (tag for tag in self.languages or [language] if get_base_language(tag) == language)
        return min(tags, default=None)  # zh before zh-CN, and that before zh-HK


class Program(BaseModel, frozen=True):
    models: list[Artifact] = []
    voices: list[Artifact] = []
    requires_external_vad: bool = True


class Info(BaseModel, frozen=True):
    """A server uses the first program of each kind, unless the client selects another."""

    asr: list[Program] = []
    tts: list[Program] = []


@dataclass(frozen=True, slots=True)
class Selection:
    name: str
    language_tag: str


def select_model(info: Info, language: str, name: str | None) -> Selection:
    if not info.asr:
        raise WyomingError("It offers no ASR service.")
    if not info.asr[0].requires_external_vad:
        raise WyomingError("It would end an utterance at a pause. Turn off its --vad-endpointing.")
    return _list_candidates(info.asr[0].models, "model", language, name)[0]


def select_voice(
    info: Info, language: str, name: str | None, *, builtin_name: str, is_hub_language: bool
) -> Selection | None:
    """Return None for the server's default voice.

    `info` does not identify that voice, and wyoming-piper uses it for any language that a request names.
    So it is used only if `language` is both the hub's, and the one that most of the server's voices speak.
    """
    if not info.tts:
        raise WyomingError("It offers no TTS service.")
    voices = info.tts[0].voices
    candidates = _list_candidates(voices, "voice", language, name)
    counts = Counter(code for voice in voices for code in set(map(get_base_language, voice.languages or ())))
    if not name and is_hub_language and counts[language] == max(counts.values(), default=0):
        return None
    return next((voice for voice in candidates if voice.name == builtin_name), candidates[0])


def _list_candidates(
    artifacts: Sequence[Artifact], noun: str, language: str, name: str | None
) -> list[Selection]:
    """Raises WyomingError if there is none."""
    candidates = [
        Selection(artifact.name, tag)
        for artifact in artifacts
        if artifact.installed and (tag := artifact.find_language_tag(language))
    ]
    if not candidates:
        raise WyomingError(f'It has no {noun} for the language "{language}".')
    if matches := [candidate for candidate in candidates if name in (None, candidate.name)]:
        return matches
    names = ", ".join(repr(candidate.name[:MAX_NAME_CHARS]) for candidate in candidates[:MAX_LISTED_NAMES])
    raise WyomingError(f'It has no {noun} {name!r} for the language "{language}". It offers {names}.')
