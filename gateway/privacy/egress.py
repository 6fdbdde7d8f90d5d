"""The egress gateway. Redacts and logs each LLM request first, and sends nothing if either step fails."""

import json
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import aiohttp

from gateway.core.data_labels import DataLabels
from gateway.core.declarations import Json
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.injection import Lifespan
from gateway.privacy.egress_log import EgressLog
from gateway.privacy.payload_redaction import JsonString
from gateway.privacy.redaction.placeholders import PlaceholderMap
from gateway.privacy.redaction.redactor import Redactor

CONNECT_TIMEOUT_SECONDS = 5
TOTAL_TIMEOUT_SECONDS = 600  # for the complete response
KEEP_ALIVE_SECONDS = 300
MAX_RESPONSE_BYTES = 8 << 20
BYTES_PER_TOKEN = 3  # overestimates the token count, for providers that report no usage

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class EgressContext:
    """The origin and purpose of an outbound request, for the egress log and the placeholder map."""

    turn_id: str
    conversation_id: str
    owner_id: str
    purpose: str


class RetryableError(HearthError):
    """A transient failure: the same request may succeed after `retry_after_seconds`."""

    def __init__(self, message: str, retry_after_seconds: float) -> None:
        super().__init__(ErrorCode.CLOUD_UNAVAILABLE, message)
        self.retry_after_seconds = retry_after_seconds


class EgressResponse:
    """A streaming HTTP response, with the placeholder map that restores its content."""

    def __init__(self, response: aiohttp.ClientResponse, placeholders: PlaceholderMap) -> None:
        self.status = response.status
        self.headers: Mapping[str, str] = response.headers
        self.placeholders = placeholders
        self.token_count: int | None = None  # set by the caller if the provider reports usage
        self._content = response.content

    async def read_prefix(self, max_bytes: int) -> bytes:
        """Read up to `max_bytes` of an error body. Read errors are suppressed, so the status is reported."""
        body = b""
        with suppress(aiohttp.ClientError, OSError):
            while len(body) < max_bytes and (chunk := await self._content.read(max_bytes - len(body))):
                body += chunk
        return body

    async def iter_lines(self) -> AsyncIterator[bytes]:
        line = bytearray()
        async for chunk in self._content.iter_any():
            if self._content.total_bytes > MAX_RESPONSE_BYTES:
                raise _create_cloud_error(f"The response is larger than {MAX_RESPONSE_BYTES >> 20} MiB.")
            *line_ends, rest = chunk.split(b"\n")
            for line_end in line_ends:
                yield bytes(line + line_end)
                line.clear()
            line += rest
        yield bytes(line)


class EgressGateway:
    def __init__(self, redactor: Redactor, egress_log: EgressLog, lifespan: Lifespan) -> None:
        self._redactor, self._egress_log = redactor, egress_log
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(keepalive_timeout=KEEP_ALIVE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),  # cookies would bypass the egress log
        )
        lifespan.push_async_callback(self._session.close)

    @asynccontextmanager
    async def post(
        self,
        context: EgressContext,
        url: str,
        api_key: str | None,
        body: Json,
        labels: DataLabels,
        read_timeout_seconds: float,
    ) -> AsyncIterator[EgressResponse]:
        """POST the redacted `body` to `url`. `read_timeout_seconds` limits each socket read.

        `labels` is the union of the labels of the content of `body`. Raises `HearthError(KEPT_PRIVATE)` if
        `labels.local_only`.
        """
        if labels.local_only:
            raise HearthError(ErrorCode.KEPT_PRIVATE, "The request has local-only content, and was not sent.")
        try:
            redacted, placeholders = await self._redactor.redact_body(context.conversation_id, body)
            data = redacted.encode()
        except Exception as error:
            log.error("turn %s: redaction failed with %s", context.turn_id, type(error).__name__)
            raise _create_cloud_error("Redaction failed, so nothing was sent.") from None
        token_count, outcome = len(data) // BYTES_PER_TOKEN, "no answer"
        record_id = await self._egress_log.insert_record(context, url, outcome, token_count, redacted)
        headers = {"Content-Type": "application/json"}
        if api_key:
            headers["Authorization"] = f"Bearer {api_key}"
        timeout = aiohttp.ClientTimeout(
            TOTAL_TIMEOUT_SECONDS, connect=CONNECT_TIMEOUT_SECONDS, sock_read=read_timeout_seconds
        )
        try:
            # A redirect would send the body to a host that the egress log does not record.
            async with self._session.post(
                url, data=data, headers=headers, allow_redirects=False, timeout=timeout
            ) as response:
                outcome, egress_response = f"HTTP {response.status}", EgressResponse(response, placeholders)
                try:
                    yield egress_response
                finally:
                    token_count = (egress_response.token_count or token_count) if response.ok else 0
        except (aiohttp.ClientError, OSError) as error:
            if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
                token_count, outcome = 0, "not reached"
            elif isinstance(error, aiohttp.ServerDisconnectedError | aiohttp.ClientOSError):
                raise RetryableError(f"{url} closed the connection.", 0) from None  # stale keep-alive
            cause = "timed out" if isinstance(error, TimeoutError) else type(error).__name__
            raise _create_cloud_error(f"{url} did not answer: {cause}.") from None
        finally:
            with suppress(HearthError):  # the record already exists, with the estimated token count
                await self._egress_log.update_outcome(record_id, outcome, token_count)

    async def contains_pii(self, context: EgressContext, arguments: Json) -> bool:
        """Whether redaction would change a tool's `arguments`. Returns True if redaction fails."""
        try:
            redacted, _ = await self._redactor.redact_body(context.conversation_id, JsonString(arguments))
        except Exception:
            return True
        return bool(json.loads(json.loads(redacted)) != arguments)

    async def log_unredacted_request(self, context: EgressContext, destination: str, payload: Json) -> None:
        """Log a `payload` that the caller is about to send as is: it has no PII, or the user confirmed it."""
        body = json.dumps(payload, ensure_ascii=False)
        await self._egress_log.insert_record(context, destination, "verbatim", 0, body)


def _create_cloud_error(message: str) -> HearthError:
    return HearthError(ErrorCode.CLOUD_UNAVAILABLE, message)
