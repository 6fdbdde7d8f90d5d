"""The subset of HTTP/1.1 that the hub client and the provisioning server need."""

import asyncio
import json
import ssl

HUB_HOSTNAME = "hearth.local"  # the name to verify in the certificate, at any address
IPPROTO_TCP, TCP_NODELAY = 6, 1  # the same in lwIP and Linux; missing from the unix port
IO_TIMEOUT_SECONDS = 20  # for each handshake, response or read; allows for a slow CPU
MAX_HEAD_BYTES, MAX_BODY_BYTES = 2048, 4096  # a certificate or a signed manifest is under 2 KiB


class HttpError(Exception):
    """The hub returned an error response. `args[0]` is its error code."""


class HttpConnection:
    def __init__(self, stream, host: str = "") -> None:
        self.stream, self._host, self._buffer = stream, host, b""

    async def __aenter__(self) -> "HttpConnection":
        return self

    async def __aexit__(self, *_) -> None:
        await self.stream.wait_closed()

    async def read(self, max_bytes: int) -> bytes:
        data, self._buffer = self._buffer[:max_bytes], self._buffer[max_bytes:]
        data = data or await self.stream.read(max_bytes)
        if not data:
            raise EOFError
        return data

    async def read_exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += await self.read(size - len(data))
        return data

    async def write(self, data: bytes) -> None:
        self.stream.write(data)
        await self.stream.drain()

    async def read_head(self) -> tuple[list[str], int]:
        """Read the headers. Return the tokens of the start line, and the Content-Length."""
        head = b""
        while b"\r\n\r\n" not in head:
            if len(head) > MAX_HEAD_BYTES:
                raise ValueError("the headers are too long")
            head += await self.read(512)
        head, rest = head.split(b"\r\n\r\n", 1)
        self._buffer = rest + self._buffer
        lines = head.decode().split("\r\n")
        lengths = [int(line[15:]) for line in lines if line.lower().startswith("content-length:")]
        return lines[0].split(" "), lengths[0] if lengths else 0

    async def read_body(self, length: int) -> bytes:
        if length > MAX_BODY_BYTES:
            raise ValueError("the body is too long")
        return await self.read_exactly(length)

    async def send_request(self, path: str, headers: str = "", fields: dict | None = None) -> tuple[int, int]:
        """Send a GET, or a POST of `fields`. Return the status and the length of the unread body."""
        body = b"" if fields is None else json.dumps(fields).encode()
        start = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: {self._host}\r\n"
        await with_timeout(self.write(f"{start}{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body))
        start_line, length = await with_timeout(self.read_head())
        if int(start_line[1]) >= 300:
            raise HttpError(json.loads(await with_timeout(self.read_body(length)))["error"]["code"])
        return int(start_line[1]), length

    async def request_json(self, path: str, headers: str = "", fields: dict | None = None) -> dict:
        _, length = await self.send_request(path, headers, fields)
        return json.loads(await with_timeout(self.read_body(length)))


async def connect(address: str, port: int, ca: bytes | None = None) -> HttpConnection:
    """Open a connection. If `ca` is given, use TLS and require a certificate that it signed."""
    stream, _ = await with_timeout(asyncio.open_connection(address, port))
    stream.s.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)  # otherwise Nagle's algorithm delays `stop`
    if ca is not None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(cadata=ca)
        sock = context.wrap_socket(stream.s, server_hostname=HUB_HOSTNAME, do_handshake_on_connect=False)
        stream = asyncio.StreamReader(sock)  # bidirectional in MicroPython
    return HttpConnection(stream, f"{address}:{port}")


async def with_timeout(coroutine):
    return await asyncio.wait_for(coroutine, IO_TIMEOUT_SECONDS)
