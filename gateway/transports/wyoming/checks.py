"""Health check of the Wyoming ports."""

from gateway.core.check_result import CheckResult
from gateway.core.declarations import declare_check
from gateway.store.database import Store
from gateway.transports.wyoming.repository import list_hosts
from gateway.transports.wyoming.server import WyomingServer
from gateway.transports.wyoming.settings import WyomingSettings


@declare_check("Wyoming", position=61)
async def check_hosts(
    store: Store, settings: WyomingSettings, server: WyomingServer | None, /
) -> list[CheckResult]:
    results = []
    for host in await list_hosts(store, settings.port):
        error = server.bind_errors.get(host.port, "") if server else ""
        message = f"{host.address} may connect to port {host.port}."
        results.append(CheckResult("Wyoming", "fail" if error else "ok", message, error))
    return results
