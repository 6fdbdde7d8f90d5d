"""The downloadable models: `models/catalogue.toml`, and each language's `models.toml`."""

import tomllib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.core.resources import LOCALE_DIRECTORY, RESOURCE_DIRECTORY

if TYPE_CHECKING:  # the settings take their defaults from this module
    from gateway.core.settings import Settings

EMBEDDING_MODEL = "multilingual-minilm"
DEFAULT_TTS_ENGINE = "piper"
NON_ASR_KINDS = ("voice", "encoder", "chat")


class CatalogueFile(BaseModel, frozen=True):
    path: str
    size: int
    checksum: str


class CatalogueEntry(BaseModel, frozen=True):
    name: str
    kind: str  # the name of an ASR engine, or one of NON_ASR_KINDS
    source: str
    revision: str
    licence: str
    files: tuple[CatalogueFile, ...]
    language: str | None = None  # None if multilingual
    default_for: tuple[str, ...] = ()  # languages for which it precedes the other entries
    engine: str = DEFAULT_TTS_ENGINE  # voices only
    template: str | None = None  # chat models only, as is `stop`
    stop: tuple[str, ...] = ("<|im_end|>", "<|im_start|>")

    def get_url(self, file: CatalogueFile) -> str:
        return f"{self.source.format(revision=self.revision)}/{file.path}"


@cache
def load_catalogue() -> dict[str, CatalogueEntry]:
    files: dict[Path, str | None] = {RESOURCE_DIRECTORY / "models/catalogue.toml": None}
    files |= {file: file.parent.name for file in sorted(LOCALE_DIRECTORY.glob("*/models.toml"))}
    return {
        name: CatalogueEntry(name=name, language=language, **fields)
        for file, language in files.items()
        for name, fields in tomllib.loads(file.read_text("utf-8")).items()
    }


def list_asr_engines() -> list[str]:
    kinds = dict.fromkeys(entry.kind for entry in load_catalogue().values())
    return [kind for kind in kinds if kind not in NON_ASR_KINDS]


def list_models(kind: str, language: str) -> list[CatalogueEntry]:
    """Return the entries of `kind` that support `language`, the default first."""
    catalogue = load_catalogue().values()
    entries = [entry for entry in catalogue if entry.kind == kind and entry.language in (None, language)]
    if not entries:
        raise AdminError(f'The catalogue has no {kind} model for language "{language}".')
    return sorted(entries, key=lambda entry: language not in entry.default_for)


def get_default_model(kind: str, language: str) -> CatalogueEntry:
    return list_models(kind, language)[0]


def get_tts_engine_name(model_path: Path) -> str:
    entry = load_catalogue().get(model_path.name)
    return entry.engine if entry else DEFAULT_TTS_ENGINE


def locate_model(paths: DataPaths, kind: str, name: str, setting: str) -> Path:
    """Return a model's path, which may not exist yet. `name` is the value of `setting`."""
    names = [entry.name for entry in load_catalogue().values() if entry.kind == kind]
    if name in names:
        return paths.cache / "models" / name
    if (path := paths.resolve_path(name)).exists():
        return path
    choices = ", ".join(names)
    raise AdminError(f'{setting}: "{name}" is neither a directory nor a {kind} model. Use one of: {choices}.')


def locate_asr_model(
    paths: DataPaths, settings: Settings, language: str, *, allow_substitute: bool = True
) -> Path:
    """With `allow_substitute`, an installed model replaces a default that is not installed."""
    kind = settings.asr.builtin_engine
    entries = list_models(kind, language)
    candidates = [locate_model(paths, kind, entry.name, "asr.model") for entry in entries]
    if name := getattr(settings.asr.language_models, language):
        setting = f"asr.language_models.{language}"
        path = locate_model(paths, kind, name, setting)
        if name in load_catalogue() and path not in candidates:
            choices = ", ".join(entry.name for entry in entries)
            raise AdminError(f'{setting}: "{name}" does not support this language. Use one of: {choices}.')
        return path
    if name := settings.asr.model:
        path = locate_model(paths, kind, name, "asr.model")
        # A directory is taken as multilingual if the engine's default is, and else as the hub's language.
        is_assumed_supported = not entries[0].language or language == settings.language
        if path in candidates or (name not in load_catalogue() and is_assumed_supported):
            return path
    return next((path for path in candidates if allow_substitute and path.exists()), candidates[0])


def locate_tts_model(paths: DataPaths, settings: Settings, language: str) -> Path:
    return locate_model(paths, "voice", getattr(settings.voice, language), f"voice.{language}")


def locate_embedding_model(paths: DataPaths) -> Path:
    return locate_model(paths, "encoder", EMBEDDING_MODEL, "encoder")
