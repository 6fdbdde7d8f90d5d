"""Field types and base classes for settings. Each validation error says what to write instead."""

import difflib
import ipaddress
import re
import zoneinfo
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

# Azure's portal shows either the origin or a URL with an api-version. Its v1 API needs only the origin.
_AZURE_URL = re.compile(
    r"(?=https://[\w-]+\.(?:openai|cognitiveservices|services\.ai)\.azure\.(?:com|us|cn)(?:/|$)|.*/openai/.*[?&]api-version=)"
    r"(?P<origin>https?://[^/]+)(?:/openai/deployments/(?P<deployment>[^/?]+))?",
    re.IGNORECASE,
)


def get_azure_deployment(url: str) -> str | None:
    return match["deployment"] if (match := _AZURE_URL.match(url.strip())) else None


def validate_url(url: str, schemes: tuple[str, ...], example: str) -> str:
    url = url.strip()
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in schemes and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError(f'write a whole URL, such as "{example}"')
    if parts.username or parts.query or parts.fragment:
        raise ValueError("leave out the login, ?query and #fragment: secrets go in the environment")
    return url.rstrip("/")


def _normalize_openai_url(url: str) -> str:
    """Accepts the base URL with or without /v1, or the full endpoint URL."""
    if azure := _AZURE_URL.match(url.strip()):
        url = f"{azure['origin']}/openai/v1"
    url = validate_url(url, ("http", "https"), "https://api.openai.com/v1")
    if url.endswith("/chat/completions"):
        return url.removesuffix("/chat/completions")
    return url if re.search(r"/v\d", urlsplit(url).path) else url + "/v1"


def _normalize_ollama_url(url: str) -> str:
    url = validate_url(url, ("http", "https"), "http://127.0.0.1:11434")
    return re.sub(r"/(v1(/chat/completions)?|api(/chat)?)$", "", url)


def _validate_broker_url(url: str) -> str:
    return validate_url(url, ("mqtts", "mqtt"), "mqtts://broker.local:8883")


def _validate_timezone(name: str) -> str:
    names = zoneinfo.available_timezones()
    if name not in names:
        candidates = difflib.get_close_matches(name, names, 1)
        raise ValueError(
            f'use an IANA time zone, such as "{candidates[0] if candidates else "Europe/Berlin"}"'
        )
    return name


def _validate_address(host: str) -> str:
    try:
        return str(ipaddress.ip_address("127.0.0.1" if host == "localhost" else host))
    except ValueError:
        raise ValueError('use an address of this machine, or "0.0.0.0" for all of them') from None


def _validate_variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,39}", name):
        raise ValueError("give the name of the environment variable that holds the secret, not the secret")
    return name


Port = Annotated[int, Field(ge=1, le=65535)]
Name = Annotated[str, Field(min_length=1, max_length=1000)]
VariableName = Annotated[str, AfterValidator(_validate_variable_name)]


Address = Annotated[str, AfterValidator(_validate_address)]
BrokerUrl = Annotated[str, AfterValidator(_validate_broker_url)]
OllamaUrl = Annotated[str, AfterValidator(_normalize_ollama_url)]
OpenAiUrl = Annotated[str, AfterValidator(_normalize_openai_url)]
Timezone = Annotated[str, AfterValidator(_validate_timezone)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def get_listening_ports(self) -> dict[str, int]:
        """The TCP ports that the daemon binds at start-up for this section, by settings key."""
        return {}


class SettingsExtension(Section):
    """A subclass in a package's `settings.py` adds its fields to the top level of `hearth.toml`."""


class ServicesExtension(Section):
    """A subclass in a package's `settings.py` adds its fields to `[services]`."""

    def list_person_names(self) -> list[str]:
        """The people whom this subclass's fields refer to by name."""
        return []
