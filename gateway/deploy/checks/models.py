"""Checks of the warm-up turn and its models: embedding, speech, Ollama and the cloud providers."""

import asyncio
import os
import socket
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from gateway.agent.cloud.connection_test import check_provider
from gateway.core import executables, lan, model_catalogue
from gateway.core.check_result import CheckResult
from gateway.core.declarations import declare_check
from gateway.core.errors import AdminError, ErrorCode, HearthError
from gateway.core.injection import DaemonState, Lazy
from gateway.core.paths import DataPaths
from gateway.core.settings import CloudSettings, LocalLlmSettings, ProviderSettings, Settings
from gateway.deploy import model_checksums, ollama_server
from gateway.deploy.environment_file import ENVIRONMENT_FILE
from gateway.fleet.device_registry import DeviceRegistry
from gateway.llm import ollama_client
from gateway.llm.embedding_model import EmbeddingModel
from gateway.llm.ollama_client import OllamaModel
from gateway.pipeline.health import HealthMonitor
from gateway.privacy.egress import EgressGateway
from gateway.privacy.egress_log import EgressLog
from gateway.speech.engines import EngineLoader

LIST_MODELS_TIMEOUT_SECONDS = 10
# Substring of the egress gateway's error message -> (cause, remediation). The first match applies.
CONNECTION_FAILURES = {
    "DNSError": ("does not resolve", "Check cloud.url, and this machine's internet and DNS."),
    "CertificateError": ("has an untrusted certificate", "Check cloud.url, and this machine's clock."),
    "SSLError": ("does not support TLS", "Check whether cloud.url should begin with http://."),
    "did not answer": ("did not answer", "Check cloud.url, and this machine's internet connection."),
}

type LoadModel = Callable[[], object]

_fail_model, _fail_ollama = partial(CheckResult, "model", "fail"), partial(CheckResult, "Ollama", "fail")
_fail_cloud = partial(CheckResult, "cloud", "fail")


@declare_check("turn", position=20)
async def check_warm_up(paths: DataPaths, health: HealthMonitor | None, /) -> list[CheckResult]:
    if not (health and (error := health.probe_error)):
        return []
    is_model_error = error.code == ErrorCode.SPEECH_MODEL_MISSING
    remediation = _describe_replacement(paths) if is_model_error else "The hub's log has the traceback."
    message = f"The warm-up turn failed, so /healthz returns 503. {error.message}"
    return [CheckResult("turn", "fail", message, f"{remediation} Then restart the hub.")]


@declare_check("model", position=70)
async def check_models(
    paths: DataPaths, settings: Settings, devices: DeviceRegistry, state: DaemonState, /
) -> list[CheckResult]:
    loaders, failures = _collect_loaders(paths, settings, devices.languages), []
    for directory, load_model in loaders.items():
        # A running hub's warm-up turn has already loaded the model.
        load_test = None if state.is_daemon else load_model
        if failure := await asyncio.to_thread(_check_model, paths, directory, load_test):
            failures.append(failure)
    return failures or [CheckResult("model", "ok", f"Installed: {', '.join(path.name for path in loaders)}.")]


def _collect_loaders(paths: DataPaths, settings: Settings, languages: Iterable[str]) -> dict[Path, LoadModel]:
    directory, loader = model_catalogue.locate_embedding_model(paths), EngineLoader(paths, settings)
    loaders: dict[Path, LoadModel] = {directory: lambda: EmbeddingModel(directory).encode(["test"])}
    for code in languages:
        loaders[model_catalogue.locate_asr_model(paths, settings, code)] = partial(loader.load_asr, code)
        loaders[model_catalogue.locate_tts_model(paths, settings, code)] = partial(loader.load_tts, code)
    return loaders


def _check_model(paths: DataPaths, directory: Path, load_model: LoadModel | None) -> CheckResult | None:
    if not directory.exists():
        return _fail_model(f"{directory.name} has not been downloaded.", _describe_download(paths))
    if file := model_checksums.find_corrupt_file(directory):
        return _fail_model(f"{file} is corrupt.", f"{_describe_download(paths)} Then restart the hub.")
    try:
        if load_model and not model_checksums.read_checksums(directory):
            load_model()
    except AdminError as error:
        return _fail_model(str(error), _describe_replacement(paths))
    except Exception:  # each inference library has its own exception types
        return _fail_model(f"{directory} is corrupt: it cannot be loaded.", _describe_replacement(paths))
    return None


@declare_check("Ollama", position=80)
async def check_ollama(
    paths: DataPaths, local: LocalLlmSettings, llm: OllamaModel | None, /
) -> list[CheckResult]:
    try:
        if not await lan.is_lan_url(local.url):
            message = f"{local.url} is outside the LAN: chat is redacted, and local-only turns fail."
            return [CheckResult("Ollama", "warn", message, "Set local.url to an Ollama in the LAN.")]
    except socket.gaierror:
        message = f"The host name {urlsplit(local.url).hostname} does not resolve."
        return [_fail_ollama(message, "Correct local.url, or use an IP address.")]
    if not await ollama_server.is_reachable(local.url):
        return _diagnose_unreachable_ollama(paths, local, is_running=bool(llm))
    try:
        async with ollama_client.connect(local.url, LIST_MODELS_TIMEOUT_SECONDS) as client:
            name = await ollama_client.find_installed_model(client, local.model)
    except ollama_client.CLIENT_ERRORS:
        remediation = "Correct local.url. Ollama's default port is 11434."
        return [_fail_ollama(f"The server at {local.url} is not Ollama.", remediation)]
    if name and llm:
        await llm.refresh_status()
        if llm.problem:
            return [_fail_ollama(f"{name} cannot be used.", llm.problem)]
    return [CheckResult("Ollama", "ok", f"Reachable at {local.url}."), _check_llm(paths, local.model, name)]


def _diagnose_unreachable_ollama(
    paths: DataPaths, local: LocalLlmSettings, *, is_running: bool
) -> list[CheckResult]:
    if not ollama_server.is_managed(local):
        remediation = "Start it there with OLLAMA_HOST=0.0.0.0, and open its port in that machine's firewall."
        if lan.is_loopback(urlsplit(local.url).hostname):
            remediation = "Start it, or correct local.url."
        return [_fail_ollama(f"Nothing is listening at {local.url}.", remediation)]
    if not (executable := executables.find_executable(paths, "ollama")):
        return [_fail_ollama("Ollama is not installed.", _describe_download(paths))]
    if is_running:
        remediation = "The hub's log has its last output. It may lack memory: choose a smaller local.model."
        return [_fail_ollama(f"The hub starts {executable}, but it does not respond.", remediation)]
    llm_result = _check_llm(paths, local.model, ollama_server.find_installed_model(paths, local.model))
    return [CheckResult("Ollama", "ok", f"The hub will start {executable}."), llm_result]


def _check_llm(paths: DataPaths, requested: str, installed: str | None) -> CheckResult:
    if installed == requested:
        return CheckResult("model", "ok", f"Ollama has {installed}.")
    if installed:
        message = f"Chat uses {installed}, since Ollama lacks {requested}."
        return CheckResult("model", "warn", message, _describe_download(paths))
    return _fail_model(f"Ollama lacks {requested}.", f"Check local.model. {_describe_download(paths)}")


@declare_check("cloud", position=90)
async def check_cloud(
    paths: DataPaths, cloud: CloudSettings | None, get_egress: Lazy[EgressGateway], egress_log: EgressLog, /
) -> list[CheckResult]:
    """Send one fixed request to each provider."""
    if not cloud:
        return [CheckResult("cloud", "ok", "No provider is configured, so nothing is sent.")]
    if not model_catalogue.locate_embedding_model(paths).exists():
        return [CheckResult("cloud", "warn", "Not tested, because redaction needs the embedding model.")]
    egress, providers = await get_egress(), (cloud, *cloud.fallback)
    results = await asyncio.gather(*(_check_provider(paths, egress, provider) for provider in providers))
    if await egress_log.count_tokens_today() >= cloud.daily_tokens:
        results.append(CheckResult("cloud", "warn", "Today's budget is spent.", "Raise cloud.daily_tokens."))
    return results


async def _check_provider(paths: DataPaths, egress: EgressGateway, provider: ProviderSettings) -> CheckResult:
    try:
        await check_provider(egress, provider, "doctor")
    except AdminError as error:
        return _fail_cloud(str(error), "Check cloud.url.")
    except HearthError as error:
        message, variable = str(error), provider.api_key_env
        if variable and not os.environ.get(variable, "").strip() and f"${variable}" in message:
            location = ENVIRONMENT_FILE if paths.sudo_prefix else "the hub's environment"
            remediation = f"Enter the key in the console or set it in {location}, and restart the hub."
            return _fail_cloud(f"{provider.url} needs an API key, and ${variable} is not set.", remediation)
        for marker, (cause, remediation) in CONNECTION_FAILURES.items():
            if marker in message:
                return _fail_cloud(f"{provider.url} {cause}.", remediation)
        return _fail_cloud(f"{provider.model} cannot be used.", message)
    return CheckResult("cloud", "ok", f"{provider.model} responds at {provider.url}.")


def _describe_download(paths: DataPaths) -> str:
    hearth = f"{paths.sudo_prefix}hearth"
    return f"Run `{hearth} setup`, or offline `{hearth} bundle import FILE`."


def _describe_replacement(paths: DataPaths) -> str:
    return f"Replace the model, or delete it if it is in {paths.cache}/models. {_describe_download(paths)}"
