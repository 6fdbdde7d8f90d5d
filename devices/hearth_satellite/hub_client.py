"""Blocking HTTP client for the hub's /pair endpoints, with CA pinning."""

import base64
import hashlib
import http.client
import ipaddress
import json
import ssl
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self
from urllib.parse import urlsplit

from hearth_satellite.errors import RequestRejectedError, UserError

TLS_HOSTNAME = "hearth.local"  # verified instead of the IP address, which may change
DEFAULT_HTTP_PORT = 8321
REQUEST_TIMEOUT_SECONDS = 5
MAX_RESPONSE_BYTES = 64 << 10
HUB_ID_DIGITS = 24
NO_CHECK_TIME = 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME


@dataclass(frozen=True)
class HubClient:
    host: str
    tls_port: int
    mqtt_port: int | None
    wake_word: str
    ca: str  # base64-encoded DER

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls(fields["host"], fields["tls_port"], fields["mqtt_port"], fields["wake_word"], fields["ca"])

    def to_json(self) -> dict[str, Any]:
        ports = {"tls_port": self.tls_port, "mqtt_port": self.mqtt_port}
        return {"host": self.host, **ports, "wake_word": self.wake_word, "ca": self.ca}

    @property
    def fingerprint(self) -> bytes:
        return hashlib.sha256(base64.b64decode(self.ca)).digest()

    @property
    def id(self) -> str:
        return self.fingerprint.hex()[:HUB_ID_DIGITS]

    @property
    def tls_context(self) -> ssl.SSLContext:
        return _get_pinned_context(self.ca)

    def post(self, path: str, **fields: str) -> dict[str, Any]:
        return _request_json(self.host, self.tls_port, self.tls_context, path, fields)

    def probe_address(self, host: str, tls_port: int) -> HubClient:
        """Return a client for this hub at `host`. Raises OSError if the peer fails verification."""
        return _parse_hub_info(host, _request_json(host, tls_port, self.tls_context, "/pair/hub"), self.ca)


def fetch_unverified_hub(host: str, port: int) -> tuple[HubClient, bool]:
    """Return the unverified hub at `host`, and whether its pairing window is open."""
    hub_info = _request_json(host, port, None, "/pair/hub")
    return _parse_hub_info(host, hub_info, hub_info.get("ca")), hub_info.get("pairing") is True


def parse_address(text: str) -> tuple[str, int]:
    """Parse a hostname, IP address or URL into (host, HTTP port)."""
    text = text.strip()
    is_unbracketed_ipv6 = text.count(":") > 1 and "/" not in text and "[" not in text
    try:
        parts = urlsplit(f"//[{text}]" if is_unbracketed_ipv6 else text if "://" in text else f"//{text}")
        if parts.hostname and parts.hostname.encode("idna") and parts.scheme in ("", "http", "hearth"):
            return parts.hostname, parts.port or DEFAULT_HTTP_PORT
    except ValueError:
        pass
    raise UserError(f"Expected the hub as HOST or HOST:PORT, with its HTTP port ({DEFAULT_HTTP_PORT}).")


def is_loopback(host: str) -> bool:
    """A hub bound to loopback is not advertised, so callers skip mDNS for it."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def get_string_field(body: dict[str, Any], key: str) -> str:
    if not isinstance(value := body.get(key), str):
        raise ConnectionError(f"the response has no field {key}")
    return value


class _PinnedContext(ssl.SSLContext):
    """Always verifies `TLS_HOSTNAME`, because paho has no option to override the server name."""

    def wrap_socket(self, *args: Any, **kwargs: Any) -> ssl.SSLSocket:
        kwargs["server_hostname"] = TLS_HOSTNAME
        return super().wrap_socket(*args, **kwargs)


@cache
def _get_pinned_context(ca: str) -> ssl.SSLContext:
    context = _PinnedContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=base64.b64decode(ca))
    # A Pi has no RTC, so its clock is wrong offline. With a pinned CA, validity dates add no security.
    context.verify_flags |= NO_CHECK_TIME
    return context


def _parse_hub_info(host: str, hub_info: dict[str, Any], ca: Any) -> HubClient:
    try:
        _get_pinned_context(ca)
        mqtt_port = int(hub_info["mqtt_port"]) if "mqtt_port" in hub_info else None
        tls_port, wake_word = int(hub_info["tls_port"]), get_string_field(hub_info, "wake_word")
        return HubClient(host, tls_port, mqtt_port, wake_word, ca)
    except KeyError, TypeError, ValueError, OverflowError, ssl.SSLError:
        raise ConnectionError("the server is not a Hearth hub") from None


def _request_json(
    host: str, port: int, tls: ssl.SSLContext | None, path: str, fields: dict[str, str] | None = None
) -> dict[str, Any]:
    """POST `fields`, or GET if there are none. Raises OSError or its subclass RequestRejectedError."""
    try:
        client = partial(http.client.HTTPSConnection, context=tls) if tls else http.client.HTTPConnection
        with closing(client(host, port, timeout=REQUEST_TIMEOUT_SECONDS)) as connection:
            connection.request("POST" if fields else "GET", path, json.dumps(fields) if fields else None)
            response = connection.getresponse()
            body = dict(json.loads(response.read(MAX_RESPONSE_BYTES)))
        if response.status != 200:
            raise RequestRejectedError(str(body["error"]["code"]), str(body["error"]["message"]))
        return body
    except ssl.SSLCertVerificationError:
        raise ConnectionError("the certificate is not signed by the pinned CA") from None
    except http.client.HTTPException, ValueError, KeyError, TypeError, OverflowError, RecursionError:
        raise ConnectionError("the response is not that of a Hearth hub") from None
