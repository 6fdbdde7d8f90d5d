"""Schemas of Wyoming requests, and the `info` response."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import get_args

from pydantic import BaseModel

from gateway.core.declarations import Json
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.resources import LanguageCode
from gateway.core.wyoming_frames import Frame, get_base_language
from gateway.fleet.device_registry import Caller

VERSION = version("hearth-gateway")
CONVERSATION_KEYS = ("conversation_id", "device_id", "satellite_id")


class Transcribe(BaseModel, frozen=True):
    language: str | None = None


class Transcript(Transcribe, frozen=True):
    text: str
    context: dict[str, Json] | None = None


class Voice(Transcribe, frozen=True):
    name: str | None = None  # voices are named by language code


class SynthesizeStart(BaseModel, frozen=True):
    voice: Voice | None = None

    @property
    def language(self) -> str | None:
        voice = self.voice or Voice()
        return voice.name if voice.name in get_args(LanguageCode) else voice.language


class Synthesize(SynthesizeStart, frozen=True):
    text: str


@dataclass(frozen=True, slots=True)
class WyomingCaller(Caller):
    """One of a host's conversations. Each has its own history and pending confirmation."""

    conversation_key: str

    @property
    def conversation_id(self) -> str:
        return f"{self.device.id}/{self.conversation_key}"


def build_caller(caller: Caller, context: dict[str, Json], default_key: str) -> WyomingCaller:
    """`default_key` is per connection, used when `context` identifies no conversation."""
    identifiers = [context.get(key) for key in CONVERSATION_KEYS]
    key = hashlib.sha256(json.dumps(identifiers).encode()).hexdigest()[:24] if any(identifiers) else None
    return WyomingCaller(caller.device, caller.person, caller.language, key or default_key)


def apply_language(caller: Caller, tag: str | None) -> Caller:
    """Override the caller's language. Home Assistant sends tags such as en, en-GB, zh_CN or * (any)."""
    if not tag or tag == "*":
        return caller
    for code in get_args(LanguageCode):
        if get_base_language(tag) == code:
            return replace(caller, language=code)
    raise HearthError(ErrorCode.BAD_REQUEST, f"language: Use one of {', '.join(get_args(LanguageCode))}.")


def build_info_frame(codes: Iterable[LanguageCode], default: LanguageCode) -> Frame:
    languages = sorted(codes, key=lambda code: code != default)  # Home Assistant preselects the first
    models = [_describe_artifact("hearth", "Hearth", languages=languages)]
    voices = [_describe_artifact(code, f"Hearth ({code})", languages=[code]) for code in languages]
    asr = _describe_artifact("Hearth", "Speech to text", models=models)
    tts = _describe_artifact("Hearth", "Text to speech", voices=voices, supports_synthesize_streaming=True)
    handle = _describe_artifact("Hearth", "Conversation", models=models, supports_handled_streaming=True)
    return Frame("info", {"asr": [asr], "tts": [tts], "handle": [handle]})


def _describe_artifact(name: str, description: str, **extra: Json) -> Json:
    fields = {"name": name, "description": description, "version": VERSION, "installed": True}
    return fields | {"attribution": {"name": "Hearth", "url": ""}} | extra
