"""The `[asr]` and `[voice]` settings sections."""

import ipaddress
import platform
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, create_model, model_validator

from gateway.core import lan
from gateway.core.model_catalogue import DEFAULT_TTS_ENGINE, get_default_model, list_asr_engines
from gateway.core.resources import LANGUAGE_CODES
from gateway.core.settings_fields import Name, Section, validate_url

WYOMING_ENGINE = "wyoming"
EXAMPLE_URL = "tcp://192.168.1.20:10300"


def get_default_asr_engine(machine: str = platform.machine()) -> str:
    """Whisper is too slow for conversation on Arm boards."""
    return "vosk" if machine.startswith(("aarch64", "arm")) else "whisper"


def _validate_wyoming_url(url: str) -> str:
    parts = urlsplit(url := validate_url(url, ("tcp",), EXAMPLE_URL))
    if not parts.port or parts.path:
        raise ValueError(f'write a host and a port, with no path, such as "{EXAMPLE_URL}"')
    # Every host is checked on each connection too. An IPv6 prefix can change, which must not stop the hub.
    with suppress(ipaddress.AddressValueError):
        if not lan.is_lan_address(str(ipaddress.IPv4Address(parts.hostname))):
            raise ValueError(f"use a server on the local network, which {parts.hostname} is not")
    return url


if TYPE_CHECKING:
    BuiltinAsrEngine = str
    AsrEngineName = str
    TtsEngineName = str
    _BuiltinVoices = Section
    NamesByLanguage = Section
else:  # from the catalogue, so that a new engine or language needs no change here
    BuiltinAsrEngine = Literal[*list_asr_engines()]
    AsrEngineName = Literal[BuiltinAsrEngine, WYOMING_ENGINE]
    TtsEngineName = Literal[DEFAULT_TTS_ENGINE, WYOMING_ENGINE]
    _voices = {code: (Name, get_default_model("voice", code).name) for code in LANGUAGE_CODES}
    _BuiltinVoices = create_model("BuiltinVoices", __base__=Section, **_voices)
    NamesByLanguage = create_model(
        "NamesByLanguage", __base__=Section, **dict.fromkeys(_voices, (Name | None, None))
    )


class EngineSettings(Section):
    """Selects a built-in engine or a Wyoming server."""

    engine: str
    url: Annotated[str, AfterValidator(_validate_wyoming_url)] | None = None
    timeout: Annotated[float, Field(gt=0, le=600)] = 5  # seconds, in addition to the duration of the speech

    @model_validator(mode="after")
    def _check_url(self) -> Self:
        if self.engine == WYOMING_ENGINE and not self.url:
            raise ValueError(f'set url to the address of the Wyoming server, such as "{EXAMPLE_URL}"')
        return self

    @property
    def server_url(self) -> str | None:
        """None with a built-in engine, which ignores `url`."""
        return self.url if self.engine == WYOMING_ENGINE else None


class AsrSettings(EngineSettings):
    engine: AsrEngineName = Field(default_factory=get_default_asr_engine)
    fallback: BuiltinAsrEngine = Field(default_factory=get_default_asr_engine)
    model: Name | None = None  # of the built-in engine
    language_models: NamesByLanguage = NamesByLanguage()  # each overrides `model`
    server_model: Name | None = None
    words: Annotated[tuple[Name, ...], Field(max_length=1000)] = ()

    @property
    def builtin_engine(self) -> str:
        return self.fallback if self.engine == WYOMING_ENGINE else self.engine

    def list_builtin_models(self) -> list[str]:
        """Only those that are configured."""
        return [name for name in (self.model, *dict(self.language_models).values()) if name]


class VoiceSettings(EngineSettings, _BuiltinVoices):
    engine: TtsEngineName = DEFAULT_TTS_ENGINE
    server_voices: NamesByLanguage = NamesByLanguage()

    def list_builtin_voices(self) -> list[str]:
        return [getattr(self, code) for code in LANGUAGE_CODES]
