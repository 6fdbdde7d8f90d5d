"""Downloads the models and executables that the settings require, for this hub or for a bundle."""

import asyncio
import platform
import socket
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from gateway.core import executables, model_catalogue
from gateway.core.errors import AdminError
from gateway.core.lan import is_lan_url, is_loopback
from gateway.core.paths import DataPaths
from gateway.core.resources import LanguageCode
from gateway.core.settings import LocalLlmSettings, Settings
from gateway.core.settings.speech import get_default_asr_engine
from gateway.deploy import chat_model, models, ollama_server
from gateway.deploy.environment_file import override_environment
from gateway.transports.mqtt.settings import MqttSettings


def list_required_models(
    paths: DataPaths, settings: Settings, languages: Iterable[LanguageCode], *, allow_substitute: bool = True
) -> dict[Path, bool]:
    """Map each model's directory to whether start-up requires it. Text turns need no speech model."""
    locate_asr_model = partial(model_catalogue.locate_asr_model, allow_substitute=allow_substitute)
    speech = (
        locate(paths, settings, code)
        for code in languages
        for locate in (locate_asr_model, model_catalogue.locate_tts_model)
    )
    return {model_catalogue.locate_embedding_model(paths): True} | dict.fromkeys(speech, False)


def list_required_executables(settings: Settings) -> list[executables.ExecutableName]:
    required: dict[executables.ExecutableName, bool] = {
        "mosquitto": settings.get_section(MqttSettings).is_managed_broker,
        "ollama": ollama_server.is_managed(settings.local),
    }
    return [name for name, is_required in required.items() if is_required]


async def list_missing_executables(paths: DataPaths, settings: Settings) -> list[executables.ExecutableName]:
    required = list_required_executables(settings)
    if "ollama" in required and await ollama_server.is_reachable(settings.local.url):
        required.remove("ollama")
    return [name for name in required if not executables.find_executable(paths, name)]


def provision_hub(
    paths: DataPaths, settings: Settings, languages: Collection[LanguageCode], *, retry_default: bool
) -> list[str]:
    """Return an error message for each optional model that could not be downloaded."""
    failures = []
    required = list_required_models(paths, settings, languages, allow_substitute=False)
    for directory, is_essential in required.items():
        try:
            models.ensure_model(paths, directory, repair=retry_default)  # not at start-up
        except AdminError as error:
            if is_essential:
                raise
            has_substitute = directory not in list_required_models(paths, settings, languages)
            consequence = f" Without {directory.name}, that language supports only text."
            failures.append(f"{error}{'' if has_substitute else consequence}")
    for name in asyncio.run(list_missing_executables(paths, settings)):
        models.install_executable(paths, name)
    asyncio.run(_provision_chat_model(paths, settings.local, retry_default))
    return failures


async def _provision_chat_model(paths: DataPaths, local: LocalLlmSettings, retry_default: bool) -> None:
    async with ollama_server.run_ollama(paths, local):
        try:
            if await is_lan_url(local.url):
                await chat_model.ensure_chat_model(paths, local, retry_default=retry_default)
        except (OSError, *chat_model.CLIENT_ERRORS):
            print(f"Ollama is not reachable at {local.url}. The hub will connect when it is.")


def collect_bundle_artifacts(
    paths: DataPaths, settings: Settings, languages: Iterable[LanguageCode], machine: str
) -> dict[Path, Path]:
    """Map each artifact's path in the target's cache to its current location."""
    # The default ASR engine depends on the target architecture.
    unset_keys = {"engine", "fallback"} - settings.asr.model_fields_set
    asr = settings.asr.model_copy(update=dict.fromkeys(unset_keys, get_default_asr_engine(machine)))
    settings = settings.model_copy(update={"asr": asr})
    artifacts = []
    for directory in list_required_models(paths, settings, languages, allow_substitute=False):
        if directory.parent == paths.cache / "models":
            models.ensure_model(paths, directory, repair=True)
            artifacts.append(directory)
        else:
            print(f"{directory} is user-defined. Copy it to the hub manually.")
    required = list_required_executables(settings)
    if "ollama" in required:
        artifacts += _collect_chat_model(paths, settings.local)
    elif is_loopback(urlsplit(settings.local.url).hostname):
        print(f"The Ollama at {settings.local.url} is external. Install {settings.local.model} in it.")
    sources = {path.relative_to(paths.cache): path for path in artifacts}
    # Use conda-forge's builds even if this machine has the executables, since the target may not.
    target = None if machine == platform.machine() else machine
    prefixes = {Path("programs", name): models.install_executable(paths, name, target) for name in required}
    return sources | prefixes


def _collect_chat_model(paths: DataPaths, local: LocalLlmSettings) -> list[Path]:
    if not ollama_server.find_manifest(paths, local.model):
        if not executables.find_executable(paths, "ollama"):
            models.install_executable(paths, "ollama")
        with override_environment({"OLLAMA_MODELS": str(paths.cache / ollama_server.MODELS_DIRECTORY)}):
            asyncio.run(_pull_chat_model(paths, local))
    name = ollama_server.find_installed_model(paths, local.model) or local.model
    manifest_file = ollama_server.find_manifest(paths, name)
    if not manifest_file:
        raise AdminError(f"Ollama did not install {local.model}.")
    return ollama_server.list_model_files(paths, manifest_file)


async def _pull_chat_model(paths: DataPaths, local: LocalLlmSettings) -> None:
    """Use a temporary Ollama, since a running one may store its models elsewhere."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        url = f"http://127.0.0.1:{probe.getsockname()[1]}"
    temporary = LocalLlmSettings(url=url, model=local.model, start=True)
    async with ollama_server.run_ollama(paths, temporary):
        try:
            await chat_model.ensure_chat_model(paths, temporary, retry_default=True)
        except chat_model.CLIENT_ERRORS:
            raise AdminError(f"Ollama did not start, so {local.model} cannot be pulled.") from None
