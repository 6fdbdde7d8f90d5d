"""Health checks of the listening ports and mDNS."""

import asyncio
import errno
import socket
from contextlib import suppress
from pathlib import Path

from gateway.core import lan
from gateway.core.check_result import CheckResult
from gateway.core.declarations import declare_check
from gateway.core.injection import DaemonState
from gateway.core.settings import Settings
from gateway.fleet import discovery

TCP_LISTEN_STATE = "0A"  # in /proc/net/tcp
BIND_REMEDIATIONS = {
    errno.EADDRNOTAVAIL: 'Set server.host to "0.0.0.0", or to an address of this machine.',
    errno.EACCES: "Choose a port above 1023, or run `hearth install`.",
}


@declare_check("port", position=30)
async def check_ports(settings: Settings, state: DaemonState, /) -> list[CheckResult]:
    host = settings.server.host
    results = [] if state.is_daemon else await asyncio.to_thread(check_ports_available, settings)
    if not results:
        ports = ", ".join(map(str, _get_ports(settings).values()))
        message = f"The hub is listening on {ports}" if state.is_daemon else f"{ports} are free"
        results.append(CheckResult("port", "ok", f"{message} on {host}."))
    if lan.is_loopback(host):
        message = "server.host is loopback, so devices can neither connect nor discover the hub."
        return [*results, CheckResult("port", "warn", message, 'Set server.host = "0.0.0.0".')]
    if not settings.discovery.enabled:
        return results
    if addresses := await asyncio.to_thread(discovery.list_advertised_addresses, host):
        return [*results, CheckResult("mDNS", "ok", f"The running hub advertises {', '.join(addresses)}.")]
    message = "This machine has no LAN address to advertise."
    return [*results, CheckResult("mDNS", "warn", message, "Check its network connection.")]


def check_ports_available(settings: Settings) -> list[CheckResult]:
    """Return a failure for each port that cannot be bound."""
    host, results = settings.server.host, []
    for key, port in _get_ports(settings).items():
        try:
            with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                listener.bind((host, port))
        except OSError as error:
            is_in_use = error.errno == errno.EADDRINUSE
            cause = f"in use by {_find_port_owner(port)}" if is_in_use else error.strerror
            message = f"The hub cannot listen on {host} port {port}: {cause}."
            remediation = BIND_REMEDIATIONS.get(error.errno or 0, f"Stop that process, or change {key}.")
            results.append(CheckResult("port", "fail", message, remediation))
    return results


def _get_ports(settings: Settings) -> dict[str, int]:
    return settings.server.get_listening_ports() | settings.collect_listening_ports()  # HTTP first


def _find_port_owner(port: int) -> str:
    """Describe the process listening on `port`. Only root can inspect other users' processes."""
    rows = [line.split() for path in Path("/proc/net").glob("tcp*") for line in path.read_text().splitlines()]
    inodes = [row[9] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == TCP_LISTEN_STATE]
    sockets = {Path(f"socket:[{inode}]") for inode in inodes}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any(link.is_symlink() and link.readlink() in sockets for link in (process / "fd").iterdir()):
                return f"{(process / 'comm').read_text().strip()} (process {process.name})"
    return "another process"
