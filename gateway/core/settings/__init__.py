"""The typed model of `hearth.toml`. Every setting has a default, and every error names its key and a fix."""

import difflib
import importlib
import tomllib
import typing
import zoneinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, cast

from pydantic import Field, JsonValue, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails
from tzlocal import get_localzone

from gateway.core import lan
from gateway.core.discovery import find_modules
from gateway.core.errors import AdminError
from gateway.core.resources import DEFAULT_LANGUAGE, LanguageCode
from gateway.core.settings.maintenance import BackupSettings, RetentionSettings
from gateway.core.settings.memory import MemorySettings
from gateway.core.settings.speech import AsrSettings, VoiceSettings
from gateway.core.settings.tools import RoleSettings, ToolSettings
from gateway.core.settings_fields import (
    Address,
    Name,
    OllamaUrl,
    OpenAiUrl,
    Port,
    Section,
    ServicesExtension,
    SettingsExtension,
    Timezone,
    VariableName,
    get_azure_deployment,
)

DEFAULT_OLLAMA_URL = "http://127.0.0.1:11434"
DEFAULT_CHAT_MODEL = "qwen3:1.7b"
MAX_SETTINGS_BYTES = 1 << 20


class ServerSettings(Section):
    host: Address = "0.0.0.0"
    port: Port = 8321
    tls_port: Port = 8443

    def get_listening_ports(self) -> dict[str, int]:
        return {"server.port": self.port, "server.tls_port": self.tls_port}

    def get_base_url(self, *, plain: bool) -> str:
        """The hub's URL on the LAN: HTTP if `plain` or on loopback, else HTTPS."""
        host = lan.get_local_address(self.host)
        if plain or lan.is_loopback(host):
            return f"http://{host}:{self.port}"
        return f"https://{host}:{self.tls_port}"


class DiscoverySettings(Section):
    enabled: bool = True  # advertise the hub over mDNS


class WakeWordSettings(Section):
    word: Literal["hey_jarvis", "okay_nabu", "hey_mycroft", "alexa"] = "hey_jarvis"


class LocalLlmSettings(Section):
    url: OllamaUrl = DEFAULT_OLLAMA_URL
    model: Name = DEFAULT_CHAT_MODEL
    start: bool | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.3

    @property
    def is_managed(self) -> bool:
        """A non-default `url` names an external server, whose port the hub must not bind."""
        return self.url == DEFAULT_OLLAMA_URL if self.start is None else self.start


class ProviderSettings(Section):
    url: OpenAiUrl = "https://api.openai.com/v1"
    model: Name = "gpt-5.4-mini"
    api_key_env: VariableName | None = None
    timeout: Annotated[float, Field(gt=0, le=600)] = 30
    requests_a_minute: Annotated[int, Field(ge=1)] = 120
    reasoning_effort: Annotated[str, Field(pattern=r"^[a-z]{0,20}$")] | None = None  # "" sends none
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _use_azure_deployment(cls, data: Any) -> Any:
        """Azure's v1 API takes as `model` the deployment that a dated URL names."""
        deployment = isinstance(data, dict) and get_azure_deployment(str(data.get("url", "")))
        return data | {"model": deployment} if deployment else data

    @field_validator("extra_body")
    @classmethod
    def _check_extra_body(cls, body: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if reserved := body.keys() & {"model", "messages", "tools", "stream"}:
            raise ValueError(f"leave out {min(reserved)}, which Hearth sets itself")
        return body


class CloudSettings(ProviderSettings):
    daily_tokens: Annotated[int, Field(ge=0)] = 500_000
    api_key_env: VariableName | None = "OPENAI_API_KEY"  # a fallback provider must not default to this key
    fallback: Annotated[tuple[ProviderSettings, ...], Field(max_length=8)] = ()


SensitiveTopic = Literal["health", "relationships", "religion", "legal", "debt", "security"]


class PrivacySettings(Section):
    terms: Annotated[tuple[Name, ...], Field(max_length=10_000)] = ()
    health_stays_local: bool = True
    local_only_topics: tuple[SensitiveTopic, ...] = typing.get_args(SensitiveTopic)
    local_only_skills: tuple[Name, ...] = ()

    @property
    def effective_topics(self) -> frozenset[SensitiveTopic]:
        return frozenset(self.local_only_topics) - (set() if self.health_stays_local else {"health"})


class StoreSettings(Section):
    key_file: Name = "store.key"


def _combine_extensions(base: type[Section]) -> type:
    """Returns a model with the fields of every subclass of `base` in the packages' `settings.py` files."""
    for module, path in find_modules("settings").items():
        if path.name == "settings.py":
            importlib.import_module(module)
    return type(base.__name__, tuple(sorted(base.__subclasses__(), key=str)), {"__module__": __name__})


if TYPE_CHECKING:  # a type checker cannot see the extensions' fields, so use `get_section` for those
    _Extensions = Section
    _Services = ServicesExtension
else:
    _Extensions, _Services = map(_combine_extensions, (SettingsExtension, ServicesExtension))


class Settings(_Extensions):
    language: LanguageCode = DEFAULT_LANGUAGE
    timezone: Timezone | None = None
    persona: Annotated[str, Field(max_length=500)] = ""  # part of every prompt
    server: ServerSettings = ServerSettings()
    asr: AsrSettings = AsrSettings()
    voice: VoiceSettings = VoiceSettings()
    wake: WakeWordSettings = WakeWordSettings()
    local: LocalLlmSettings = LocalLlmSettings()
    cloud: CloudSettings | None = None
    privacy: PrivacySettings = PrivacySettings()
    tools: ToolSettings = ToolSettings()
    roles: RoleSettings = RoleSettings()
    services: _Services = _Services()
    memory: MemorySettings = MemorySettings()
    store: StoreSettings = StoreSettings()
    backup: BackupSettings = BackupSettings()
    retention: RetentionSettings = RetentionSettings()
    discovery: DiscoverySettings = DiscoverySettings()

    @model_validator(mode="after")
    def _check_ports(self) -> Self:
        ports = list(self.collect_listening_ports().values())
        if len(set(ports)) < len(ports):
            raise ValueError("give server.port, server.tls_port and mqtt.port three different numbers")
        return self

    @property
    def zone(self) -> zoneinfo.ZoneInfo:
        return zoneinfo.ZoneInfo(self.timezone) if self.timezone else get_localzone()

    def index_sections(self) -> dict[type, Section]:
        """Maps the class of each configured section, and of each extension, to its instance."""
        values = (*dict(self).values(), *dict(self.services).values())
        sections = {type(value): value for value in values if isinstance(value, Section)}
        return sections | {cls: model for model in (self, self.services) for cls in type(model).__mro__}

    def get_section[T: Section](self, cls: type[T]) -> T:
        return cast(T, self.index_sections()[cls])

    def collect_person_names(self) -> list[str]:
        extensions = ServicesExtension.__subclasses__()
        return [name for extension in extensions for name in extension.list_person_names(self.services)]

    def collect_listening_ports(self) -> dict[str, int]:
        sections = (self.server, *(value for _, value in self if isinstance(value, Section)))
        return {key: port for section in sections for key, port in section.get_listening_ports().items()}


def load_settings(path: Path) -> Settings:
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise AdminError(f"{path} is larger than 1 MiB, so it is not a settings file.")
        text = path.read_text("utf-8-sig")
        return Settings.model_validate(tomllib.loads(text))
    except FileNotFoundError:
        return Settings()
    except OSError as error:
        raise AdminError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise AdminError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise AdminError(
            f'{path} is not valid TOML: {error}. Write each setting as key = value, with text in "straight'
            ' quotes" and true or false in lower case.'
        ) from None
    except ValidationError as error:
        raise AdminError("\n".join(f"{path}: {_explain_error(item)}" for item in error.errors())) from None


def _list_keys(section: type[Section] = Settings, prefix: str = "") -> list[str]:
    keys = []
    for name, field in section.model_fields.items():
        keys.append(prefix + name)
        for kind in (field.annotation, *typing.get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Section):
                keys += _list_keys(kind, f"{prefix}{name}.")
    return keys


def _explain_error(error: ErrorDetails) -> str:
    key = ".".join(str(part) for part in error["loc"])
    if error["type"] == "extra_forbidden":
        misplaced = [known for known in _list_keys() if known.split(".")[-1] == error["loc"][-1]]
        candidates = misplaced or difflib.get_close_matches(key.lower(), _list_keys(), 1)
        hint = (
            f"Did you mean {' or '.join(candidates)}?" if candidates else "Remove it; see docs/settings.md."
        )
        return f"{key} is not a setting. {hint}"
    if error["type"] == "model_type":
        return f"{key} is a section: write [{key}] on a line of its own, with its settings below."
    remediation = error["msg"].removeprefix("Value error, ").replace("Input should be", "it must be")
    return f"{key or 'settings'}: {remediation.replace('a valid tuple', 'a list in [brackets]')}."
