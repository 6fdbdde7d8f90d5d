"""Health check of the address that xiaozhi devices use."""

from urllib.parse import urlsplit

from gateway.core import lan
from gateway.core.check_result import CheckResult
from gateway.core.declarations import declare_check
from gateway.core.settings import ServerSettings
from gateway.transports.xiaozhi.repository import IdentityRepository


@declare_check("xiaozhi", position=60)
async def check_ota_url(identities: IdentityRepository, server: ServerSettings, /) -> list[CheckResult]:
    if not await identities.has_devices():
        return []
    url = server.get_base_url(plain=True)
    if lan.is_loopback(urlsplit(url).hostname):
        remediation = "Check server.host and this machine's network connection."
        return [CheckResult("xiaozhi", "fail", "The hub has no LAN address for devices.", remediation)]
    return [CheckResult("xiaozhi", "ok", f"A device's OTA URL must be {url}/xiaozhi/ota/.")]
