"""The managed Ollama: its process, which runs unless another is listening, and its model files."""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from gateway.core import executables
from gateway.core.lan import is_loopback
from gateway.core.paths import DataPaths
from gateway.core.process_supervisor import RestartBackoff, SupervisedProcess
from gateway.core.settings import LocalLlmSettings
from gateway.llm.ollama_client import list_candidate_models

MODELS_DIRECTORY = Path("ollama/.ollama/models")
DEFAULT_NAME_PARTS = ("registry.ollama.ai", "library")  # default host and namespace
NICENESS = 19  # ASR and the first TTS chunk take priority over generation
POLL_INTERVAL_SECONDS = 2
START_TIMEOUT_SECONDS = 20
# What Ollama needs to pull models and to find a GPU. This excludes the cloud API key.
INHERITED_VARIABLES = re.compile("OLLAMA_|SSL_|HTTPS_PROXY|https_proxy|CUDA_|HIP_|ROCR_|HSA_|LD_")


def is_managed(local: LocalLlmSettings) -> bool:
    return local.is_managed and is_loopback(urlsplit(local.url).hostname)


async def is_reachable(url: str) -> bool:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    try:
        async with asyncio.timeout(POLL_INTERVAL_SECONDS):
            _, writer = await asyncio.open_connection(parts.hostname, port)
    except OSError:
        return False
    writer.close()
    return True


@asynccontextmanager
async def run_ollama(paths: DataPaths, local: LocalLlmSettings) -> AsyncIterator[asyncio.Event]:
    """Supervise an Ollama at `local.url` during the block, if the settings make it managed.

    The yielded event is set while the server at that URL is the hub's child process.
    """
    managed = asyncio.Event()
    if not is_managed(local):
        yield managed
        return
    supervisor = asyncio.create_task(_supervise_ollama(paths, local, managed))
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(START_TIMEOUT_SECONDS):
                while not await is_reachable(local.url):  # noqa: ASYNC110 - another process, so there is no event
                    await asyncio.sleep(0.05)
        yield managed
    finally:
        supervisor.cancel()
        await asyncio.wait([supervisor])


async def _supervise_ollama(paths: DataPaths, local: LocalLlmSettings, managed: asyncio.Event) -> None:
    directory = paths.cache / "ollama"
    env = {key: value for key, value in os.environ.items() if INHERITED_VARIABLES.match(key)} | {
        "HOME": str(directory),
        "OLLAMA_HOST": local.url,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NOPRUNE": "1",  # another hub may be downloading into this cache
        "LLAMA_ARG_CACHE_RAM": "0",  # since 0.30, it would cache 8 GiB of prompts, even deleted turns
        "OLLAMA_DEBUG": "0",
        "OLLAMA_DEBUG_LOG_REQUESTS": "0",
    }
    backoff = RestartBackoff()
    while True:
        executable = executables.find_executable(paths, "ollama")
        if executable and not await is_reachable(local.url):
            managed.set()
            await SupervisedProcess([executable, "serve"], directory, env, NICENESS).run()
            managed.clear()
            await backoff.wait()
        else:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)


def find_manifest(paths: DataPaths, name: str) -> Path | None:
    *parts, last = name.lower().split("/")
    model, _, tag = last.partition(":")
    defaults = DEFAULT_NAME_PARTS[: max(len(DEFAULT_NAME_PARTS) - len(parts), 0)]
    expected = (*defaults, *parts, model, tag or "latest")
    manifests = (paths.cache / MODELS_DIRECTORY / "manifests").glob("*/*/*/*")
    return next((path for path in manifests if tuple(map(str.lower, path.parts[-4:])) == expected), None)


def find_installed_model(paths: DataPaths, requested: str) -> str | None:
    """Like `ollama_client.find_installed_model`, but needs no running Ollama."""
    return next((name for name in list_candidate_models(requested) if find_manifest(paths, name)), None)


def list_model_files(paths: DataPaths, manifest_file: Path) -> list[Path]:
    """The manifest is last, since it makes the model visible to Ollama."""
    content = json.loads(manifest_file.read_bytes())
    digests = dict.fromkeys(layer["digest"] for layer in (content["config"], *content["layers"]))
    blobs = [paths.cache / MODELS_DIRECTORY / "blobs" / digest.replace(":", "-") for digest in digests]
    return [*blobs, manifest_file]
