"""nftables rules that restrict the hub's ports to the LAN."""

import json
import os
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, collapse_addresses
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from gateway.core import lan
from gateway.core.errors import AdminError
from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.core.settings import Settings
from gateway.core.settings_fields import Port
from gateway.transports.wyoming.settings import WyomingSettings

TABLE = "hearth"
LOADED_RULES_FILE = Path("/run/hearth-firewall/rules.nft")  # last loaded by the firewall unit
LISTENER_REPORT_FILE = Path("/run/hearth/listening")  # hearth-firewall.path reloads on each write
MDNS_PORT = 5353
NFT_TIMEOUT_SECONDS = 30


@dataclass(frozen=True, slots=True)
class PortRule:
    setting: str
    port: int
    protocol: Literal["tcp", "udp"] = "tcp"


class ListenerReport(BaseModel, frozen=True):
    """Runtime state of the daemon that the rules depend on and the settings do not contain."""

    wyoming_ports: tuple[Port, ...] = ()
    networks: tuple[str, ...] = ()  # only so that a network change rewrites the file

    @classmethod
    def read(cls) -> ListenerReport:
        try:
            return cls.model_validate_json(LISTENER_REPORT_FILE.read_bytes())
        except OSError, ValidationError:  # stopped, or a write is in progress, which triggers a reload
            return cls()


def list_port_rules(settings: Settings, wyoming_ports: Iterable[int] = ()) -> list[PortRule]:
    """Return every port that the hub may listen on. xiaozhi and ESPHome's audio URLs use server.port."""
    port_rules = [PortRule(key, port) for key, port in settings.collect_listening_ports().items()]
    # The default port is filtered even before `hearth wyoming allow`.
    ports = sorted({settings.get_section(WyomingSettings).port, *wyoming_ports})
    port_rules += [PortRule("Wyoming", port) for port in ports]
    if settings.discovery.enabled:
        port_rules.append(PortRule("mDNS", MDNS_PORT, "udp"))
    return port_rules


def list_lan_networks(interfaces: Sequence[lan.Interface]) -> dict[str, list[str]]:
    """Return the LAN ranges per address family, collapsed because nftables rejects overlapping ranges."""
    candidates = [*lan.PRIVATE_NETWORKS, *(interface.network for interface in interfaces)]
    ipv4 = collapse_addresses(network for network in candidates if isinstance(network, IPv4Network))
    ipv6 = collapse_addresses(network for network in candidates if isinstance(network, IPv6Network))
    return {"lan4": list(map(str, ipv4)), "lan6": list(map(str, ipv6))}


def render_ruleset(
    settings: Settings, interfaces: Sequence[lan.Interface], wyoming_ports: Iterable[int] = ()
) -> str:
    port_rules = [] if lan.is_loopback(settings.server.host) else list_port_rules(settings, wyoming_ports)
    sets = {
        f"{protocol}_ports": [str(rule.port) for rule in port_rules if rule.protocol == protocol]
        for protocol in ("tcp", "udp")
    }
    return (RESOURCE_DIRECTORY / "systemd/hearth.nft").read_text() + "".join(
        f"add element inet {TABLE} {name} {{ {', '.join(members)} }}\n"
        for name, members in (sets | list_lan_networks(interfaces)).items()
        if members
    )


def find_nft() -> str | None:
    return shutil.which("nft", path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"]))


def require_nft() -> str:
    if not (executable := find_nft()):
        raise AdminError("The firewall needs nft. On Debian or Ubuntu: sudo apt install nftables")
    return executable


def run_nft(*arguments: str, script: str = "") -> str:
    argv = [require_nft(), *arguments]
    result = subprocess.run(argv, input=script, capture_output=True, text=True, timeout=NFT_TIMEOUT_SECONDS)
    if result.returncode:
        raise AdminError(f"nft failed: {result.stderr.strip()}")
    return result.stdout


def remove_table() -> None:
    run_nft("-f", "-", script=f"table inet {TABLE}\ndelete table inet {TABLE}\n")


def read_ruleset() -> list[dict[str, Any]]:
    """Return the kernel's complete ruleset. Requires root."""
    objects: list[dict[str, Any]] = json.loads(run_nft("--json", "list", "ruleset"))["nftables"]
    return objects


def find_blocked_ports(
    objects: Iterable[dict[str, Any]], port_rules: Sequence[PortRule]
) -> dict[str, list[PortRule]]:
    """Return, for each default-deny table, the ports that none of its rules mentions."""
    default_deny, input_chains, mentioned_ports = set(), set(), defaultdict[str, list[range]](list)
    for kind, fields in (pair for item in objects for pair in item.items()):
        table = f"{fields.get('family')} {fields.get('table')}"
        if kind == "chain" and fields.get("hook") == "input":
            input_chains.add((table, fields["name"]))
            default_deny |= {table} if fields.get("policy") == "drop" else set()
        if kind == "rule" and (table, fields["chain"]) in input_chains:  # firewalld ends with a plain reject
            actions = {verb for statement in fields["expr"] for verb in statement} - {"counter", "log"}
            default_deny |= {table} if actions in ({"drop"}, {"reject"}) else set()
        if kind in ("rule", "set"):
            mentioned_ports[table] += _extract_port_ranges(fields.get("expr") or fields.get("elem"))
    blocked = {
        table: [rule for rule in port_rules if not any(rule.port in span for span in mentioned_ports[table])]
        for table in sorted(default_deny)
    }
    return {table: ports for table, ports in blocked.items() if ports}


def _extract_port_ranges(node: Any) -> list[range]:
    match node:
        case int():
            return [range(node, node + 1)]
        case {"range": [int(low), int(high)]}:
            return [range(low, high + 1)]
        case dict():
            return _extract_port_ranges([value for key, value in node.items() if key != "counter"])
        case list():
            return [span for child in node for span in _extract_port_ranges(child)]
    return []
