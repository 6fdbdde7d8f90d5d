"""Known providers, and the request fields that known models need."""

import re
import tomllib
from pathlib import Path

from pydantic import BaseModel, JsonValue

from gateway.core.settings import ProviderSettings


class ProviderPreset(BaseModel, frozen=True):
    name: str
    url: str
    model: str


_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
PRESETS = [ProviderPreset(**entry) for entry in _TABLES["presets"]]


def get_extra_fields(provider: ProviderSettings) -> dict[str, JsonValue]:
    """A configured `reasoning_effort` replaces the model's defaults. `extra_body` is applied last."""
    if (effort := provider.reasoning_effort) is not None:
        return ({"reasoning_effort": effort} if effort else {}) | provider.extra_body
    model = provider.model.lower()
    bodies = (entry["body"] for entry in _TABLES["defaults"] if re.fullmatch(entry["model"], model))
    return next(bodies, {}) | provider.extra_body
