"""Installs the chat model in Ollama, by pulling it or by building it from a catalogue entry."""

import asyncio
import hashlib
import shutil
from pathlib import Path

import httpx
import ollama
from tqdm import tqdm

from gateway.core import model_catalogue
from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.core.settings import DEFAULT_CHAT_MODEL, LocalLlmSettings
from gateway.deploy.models import download_files, lock_cache
from gateway.llm.ollama_client import FALLBACK_CHAT_MODEL, connect, find_installed_model

CLIENT_ERRORS = (ollama.ResponseError, httpx.HTTPError, ConnectionError)


async def ensure_chat_model(
    paths: DataPaths, local: LocalLlmSettings, *, retry_default: bool = False
) -> None:
    async with connect(local.url, timeout=None) as client:
        with lock_cache(paths, "chat"):
            installed_name = await find_installed_model(client, local.model)
            if installed_name == local.model or (installed_name and not retry_default):
                return
            if local.model in model_catalogue.load_catalogue():
                await _build_model(paths, client, local.url, local.model)
                return
            try:
                await _pull_model(client, local.model)
            except CLIENT_ERRORS as error:
                if local.model != DEFAULT_CHAT_MODEL:
                    message = f"local.model: Ollama cannot pull {local.model}: {error}. Check the name."
                    raise AdminError(message) from None
                print(f"{local.model} cannot be pulled ({error}).\nUsing {FALLBACK_CHAT_MODEL} instead.")
                if installed_name != FALLBACK_CHAT_MODEL:
                    await _build_model(paths, client, local.url, FALLBACK_CHAT_MODEL)


async def _pull_model(client: ollama.AsyncClient, model: str) -> None:
    with tqdm(desc=model, unit="B", unit_scale=True, delay=1) as bar:
        async for progress in await client.pull(model, stream=True):
            if progress.total:
                bar.total = progress.total
                bar.update((progress.completed or 0) - bar.n)


async def _build_model(paths: DataPaths, client: ollama.AsyncClient, url: str, name: str) -> None:
    from gateway.deploy.converters import gguf  # lazy: the daemon imports this module but never converts

    entry = model_catalogue.load_catalogue()[name]
    source = await asyncio.to_thread(download_files, paths, entry)
    print(f"Building {name} in Ollama", flush=True)
    try:
        await asyncio.to_thread(gguf.convert_to_gguf, source, target := source / "model.gguf")
        await client.create(
            name,
            files={target.name: await asyncio.to_thread(upload_blob, url, target)},
            template=(RESOURCE_DIRECTORY / f"models/templates/{entry.template}.gotmpl").read_text("utf-8"),
            parameters={"stop": list(entry.stop)},
        )
    except (*CLIENT_ERRORS, OSError) as error:
        raise AdminError(f"Cannot build {name} in Ollama: {error}. Check the free disk space.") from None
    shutil.rmtree(source)


def upload_blob(url: str, path: Path) -> str:
    """Return the digest. The client library's upload fails if an interrupted build left the blob behind."""
    timeout = httpx.Timeout(None, connect=3)
    with path.open("rb") as content, httpx.Client(base_url=url, timeout=timeout, trust_env=False) as http:
        digest = f"sha256:{hashlib.file_digest(content, 'sha256').hexdigest()}"
        if http.head(f"/api/blobs/{digest}").is_error:
            content.seek(0)
            http.post(f"/api/blobs/{digest}", content=content).raise_for_status()
    return digest
