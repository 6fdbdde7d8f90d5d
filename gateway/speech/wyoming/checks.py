"""Checks of the Wyoming servers that the hub uses for ASR and TTS."""

import asyncio

from gateway.core.check_result import CheckResult
from gateway.core.declarations import declare_check
from gateway.fleet.device_registry import DeviceRegistry
from gateway.speech.wyoming.pool import WyomingEnginePool
from gateway.speech.wyoming.service import WyomingService


@declare_check("speech", position=75)
async def check_wyoming_servers(pool: WyomingEnginePool, devices: DeviceRegistry, /) -> list[CheckResult]:
    probed_earlier = pool.list_engines()
    await asyncio.gather(
        pool.start_engines(devices.languages), *(item.probe_server() for item in probed_earlier)
    )
    return [_describe_engine(engine) for engine in pool.list_engines()]


def _describe_engine(engine: WyomingService) -> CheckResult:
    name, server = f"{engine.kind} ({engine.language})", f"the Wyoming server at {engine.url}"
    if not engine.problem:
        return CheckResult("speech", "ok", f"{name} uses {server}.")
    message = f"{name} falls back to the built-in engine from {server}. {engine.problem}"
    remediation = f"Check the server, its firewall, and [{engine.section}] in hearth.toml."
    return CheckResult("speech", "warn", message, remediation)
