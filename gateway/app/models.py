"""Provisions, loads and warms up the models when the daemon starts."""

import asyncio
import hashlib
import logging
import sys
from contextlib import suppress
from pathlib import Path

from gateway.app import malloc_tuning
from gateway.core.errors import AdminError, HearthError
from gateway.core.injection import Lifespan
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.deploy import model_checksums, models, ollama_server, provision
from gateway.fleet.device_registry import DeviceRegistry
from gateway.llm.ollama_client import OllamaModel
from gateway.pipeline.health import HealthMonitor
from gateway.speech.engines import EngineLoader, SpeechEngines
from gateway.speech.wyoming.pool import WyomingEnginePool

SLOW_SECONDS = 2.0

log = logging.getLogger(__name__)


async def start_local_llm(
    paths: DataPaths, settings: Settings, devices: DeviceRegistry, lifespan: Lifespan
) -> OllamaModel:
    """Also fetches any missing model or executable."""
    required = provision.list_required_models(paths, settings, devices.languages)
    has_models = all(path.exists() for path in required)
    if not has_models or await provision.list_missing_executables(paths, settings):
        await _run_setup()
    is_managed = await lifespan.enter_async_context(ollama_server.run_ollama(paths, settings.local))
    llm = OllamaModel(settings.local, is_managed.is_set)
    lifespan.push_async_callback(llm.close)
    await llm.refresh_status()
    if llm.is_model_missing:
        await _run_setup()
        await llm.refresh_status()
    lifespan.start_task(llm.keep_loaded())
    return llm


async def create_engine_loader(paths: DataPaths, settings: Settings, devices: DeviceRegistry) -> EngineLoader:
    corrupt_models = await asyncio.to_thread(_find_corrupt_models, paths, settings, devices)
    return EngineLoader(paths, settings, corrupt_models)


async def load_speech_engines(
    loader: EngineLoader,
    wyoming: WyomingEnginePool,
    devices: DeviceRegistry,
    settings: Settings,
    lifespan: Lifespan,
) -> SpeechEngines:
    engines = SpeechEngines(loader, wyoming)
    lifespan.callback(engines.close)
    await wyoming.start_engines(devices.languages)
    for load in (engines.get_asr_engine, engines.get_tts_engine):
        try:
            await load(settings.language)
        except HearthError as error:
            log.warning("%s", error.message)
    return engines


async def warm_up_models(
    paths: DataPaths,
    settings: Settings,
    llm: OllamaModel,
    engines: SpeechEngines,
    health: HealthMonitor,
    lifespan: Lifespan,
) -> None:
    """Runs one turn, so that the first real one is not slow. It is timed once per set of models."""
    asr_models = settings.asr.model_dump(exclude={"words"})
    model_set = f"{settings.language} {asr_models} {settings.voice} {llm.name}"
    marker = paths.root / "timed" / hashlib.sha256(model_set.encode()).hexdigest()[:16]
    stages = await health.run_probe(with_llm=bool(llm.name) and not marker.exists())
    malloc_tuning.freeze_heap()
    lifespan.start_task(malloc_tuning.trim_heap_periodically(engines.model_executor))
    if stages:
        with suppress(OSError):  # the daemon must start on a full disk
            marker.parent.mkdir(exist_ok=True)
            marker.touch()
        print(describe_latency(stages, paths, settings))
    lifespan.start_task(health.monitor_turns())
    if not health.probe_error:
        await asyncio.to_thread(_record_model_checksums, paths, settings)


def describe_latency(stages: dict[str, float], paths: DataPaths, settings: Settings) -> str:
    """Adds a remediation for the slowest stage, and for any other that exceeds SLOW_SECONDS."""
    total = sum(stages.values())
    lines = [f"On this machine the latency of a voice turn is {total:.1f} s."]
    if total > SLOW_SECONDS:
        is_whisper = settings.asr.engine == "whisper"
        remediations = {
            "ASR": 'set asr.engine = "vosk"' if is_whisper else "choose a smaller asr.model",
            "LLM": 'set local.model to a smaller one, such as "qwen3:0.6b" or "granite-4.0-350m", or '
            "set local.url to an Ollama on a faster machine in the LAN",
            "TTS": f'set voice.{settings.language} to a Piper voice of "low" quality',
        }
        for stage, section in (("ASR", settings.asr), ("TTS", settings.voice)):
            if section.server_url:
                remediations[stage] = f"replace {section.server_url} with a faster Wyoming server"
        threshold = min(max(stages.values()), SLOW_SECONDS)
        lines += [
            f"That is slow: {stage} takes {seconds:.1f} s. In {paths.settings_file}, {remediations[stage]}."
            for stage, seconds in stages.items()
            if seconds >= threshold
        ]
    return "\n".join(lines)


async def _run_setup() -> None:
    """Uses a subprocess, so that the converters' memory is freed when it exits."""
    process = await asyncio.create_subprocess_exec(sys.executable, "-m", "gateway", "setup", "--for-start")
    try:
        if await process.wait():
            raise AdminError("`hearth setup` failed, so the hub cannot start.")
    finally:
        if process.returncode is None:
            process.terminate()


def _find_corrupt_models(paths: DataPaths, settings: Settings, devices: DeviceRegistry) -> set[Path]:
    """Raises AdminError if the daemon cannot start without a corrupt model."""
    corrupt_models = set()
    for directory, is_essential in provision.list_required_models(paths, settings, devices.languages).items():
        if file := model_checksums.find_corrupt_file(directory):
            message = f"The model file {file} is corrupt. `hearth setup` downloads it again."
            if is_essential:
                raise AdminError(message)
            log.error("%s", message)
            corrupt_models.add(directory)
    return corrupt_models


def _record_model_checksums(paths: DataPaths, settings: Settings) -> None:
    """For models from an earlier release, which the warm-up turn has just validated."""
    with suppress(OSError):  # the cache may be full or read-only
        for directory in provision.list_required_models(paths, settings, [settings.language]):
            models.record_checksums(paths, directory)
