"""Checks of the firewall and of swap."""

import asyncio
import os
from collections.abc import Sequence
from functools import partial

from gateway.core import lan
from gateway.core.check_result import CheckResult
from gateway.core.declarations import declare_check
from gateway.core.injection import DaemonState
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.deploy import firewall
from gateway.deploy.swap import find_swap_exposure
from gateway.store.database import Store
from gateway.transports.wyoming.repository import list_hosts
from gateway.transports.wyoming.settings import WyomingSettings

RELOAD_HINT = "Run `sudo systemctl start hearth-firewall`. On failure, see `journalctl -u hearth-firewall`."

_create_result = partial(CheckResult, "firewall")


@declare_check("firewall", position=40)
async def check_firewall(paths: DataPaths, settings: Settings, store: Store, /) -> list[CheckResult]:
    hosts = await list_hosts(store, settings.get_section(WyomingSettings).port)
    return await asyncio.to_thread(check_firewall_rules, paths, settings, [host.port for host in hosts])


def check_firewall_rules(
    paths: DataPaths, settings: Settings, wyoming_ports: Sequence[int]
) -> list[CheckResult]:
    """Only root can read the live ruleset. Other users check the copy saved by the firewall unit."""
    if lan.is_loopback(settings.server.host):
        return []
    ruleset = firewall.read_ruleset() if os.geteuid() == 0 and firewall.find_nft() else None
    rules = firewall.list_port_rules(settings, wyoming_ports)
    active_rules = [rule for rule in rules if rule.setting != "Wyoming" or rule.port in wyoming_ports]
    results = []
    for table, blocked in firewall.find_blocked_ports(ruleset or (), active_rules).items():
        ports = ", ".join(f"{rule.port}/{rule.protocol} ({rule.setting})" for rule in blocked)
        message = f"The table {table} denies input by default, and none of its rules names {ports}."
        command = f"sudo ufw allow {blocked[0].port}/{blocked[0].protocol}"
        results.append(_create_result("warn", message, f"Open each in that firewall, as in `{command}`."))
    root_hint = " `sudo hearth doctor` also checks other firewalls." if ruleset is None else ""
    if not paths.is_service:
        message = "Hearth has no rules until `hearth install`. The daemon rejects peers outside the LAN."
        return results or [_create_result("ok", message + root_hint)]
    tables = [item.get("table", {}).get("name") for item in ruleset or ()]
    if (ruleset is not None and firewall.TABLE not in tables) or not firewall.LOADED_RULES_FILE.exists():
        return [*results, _create_result("fail", "Hearth's rules are not loaded.", RELOAD_HINT)]
    expected = firewall.render_ruleset(settings, lan.list_interfaces(), wyoming_ports)
    if firewall.LOADED_RULES_FILE.read_text() != expected:
        results.append(_create_result("warn", "Hearth's rules are for other ports or networks.", RELOAD_HINT))
    return results or [_create_result("ok", f"Only the LAN can reach the hub's ports.{root_hint}")]


@declare_check("swap", position=120)
async def check_swap(paths: DataPaths, state: DaemonState, /) -> list[CheckResult]:
    find_exposure = partial(find_swap_exposure, is_service=paths.is_service, is_daemon=state.is_daemon)
    if exposure := await asyncio.to_thread(find_exposure):
        return [CheckResult("swap", "warn", exposure.description, exposure.remediation)]
    return [CheckResult("swap", "ok", "No process of the hub can be swapped to an unencrypted disk.")]
