"""Host, origin and TLS checks for console requests, and the security headers of responses."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from aiohttp import web

from gateway.core import lan

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'{probe}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"  # disables all HTML injection sinks
)
SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Permissions-Policy": "microphone=(self), camera=(), geolocation=()",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class ConsoleHttpError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


def get_hostname(request: web.Request) -> str:
    try:
        return urlsplit(f"//{request.host}").hostname or ""
    except ValueError:
        return ""


def check_host(request: web.Request, names: Collection[str]) -> None:
    """Prevent DNS rebinding: the Host header must be an IP address or one of `names`."""
    host = get_hostname(request)
    try:
        ipaddress.ip_address(host)
    except ValueError:
        if host.removesuffix(".") not in names:
            hint = f"Open the console by the hub's address, or as {' or '.join(names)}."
            raise ConsoleHttpError(403, "wrong_host", hint) from None


def is_confidential(request: web.Request) -> bool:
    """Return whether the request uses TLS or loopback. This permits signing in, and grants no access."""
    return request.secure or (lan.is_loopback(request.remote) and lan.is_loopback(get_hostname(request)))


def check_api_request(request: web.Request) -> None:
    """Require a confidential, same-origin request. Browsers set Origin on every POST and WebSocket."""
    if not is_confidential(request):
        raise ConsoleHttpError(403, "tls_required", "Passwords and cookies require HTTPS.")
    is_same_origin = request.headers.get("Origin") == f"{request.scheme}://{request.host}"
    if not is_same_origin or request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        raise ConsoleHttpError(403, "cross_site", "The console accepts only same-origin requests.")


def build_security_headers(request: web.Request, tls_port: int) -> dict[str, str]:
    """The CSP of the HTTP page allows a request to `tls_port`, which tests whether the CA is trusted."""
    probe = "" if is_confidential(request) else f" https://*:{tls_port}"
    return SECURITY_HEADERS | {"Content-Security-Policy": CONTENT_SECURITY_POLICY.format(probe=probe)}
