"""Tracks whether a Wyoming server is usable, so that only the first request of an outage waits for it."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from gateway.core.async_wait import wait_for_event
from gateway.core.backoff import Backoff
from gateway.core.settings.speech import EngineSettings
from gateway.core.wyoming_frames import Frame
from gateway.speech.wyoming.client import WyomingError, parse_event, send_request
from gateway.speech.wyoming.info import Info

PROBE_INTERVAL_SECONDS = 30  # while it is usable, so that most outages are found between turns
RETRY_INTERVAL_SECONDS = 5  # after a failed probe
# After a failed request. The delay grows if the server passes its probes and still fails every request.
MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 2, 300

log = logging.getLogger(__name__)


class WyomingService(ABC):
    """A circuit breaker for one language on one server. A language's model can fail while another's works."""

    kind: str  # "ASR" or "TTS"
    section: str  # of the settings

    def __init__(self, settings: EngineSettings, language: str) -> None:
        assert settings.url
        self.url, self.language, self._timeout_seconds = settings.url, language, settings.timeout
        self.problem: str | None = None  # why the server is not in use
        self.probed = asyncio.Event()  # set after the first probe
        self._request_failed = asyncio.Event()
        self._backoff = Backoff(MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)

    @property
    def is_available(self) -> bool:
        return self.probed.is_set() and not self.problem

    async def probe_server(self) -> None:
        """A server that was not in use must also complete a request: a hung one may still describe itself."""
        try:
            frames = await send_request(self.url, [Frame("describe", {})], "info", self._timeout_seconds)
            self._select_artifact(parse_event(Info, frames[-1]))
            if not self.is_available:
                await self._send_trial_request()
                log.info("%s (%s) uses the Wyoming server at %s", self.kind, self.language, self.url)
                self.problem = None
        except WyomingError as error:
            self._record_problem(error)
        self.probed.set()

    async def monitor_server(self) -> None:
        while True:
            await self.probe_server()
            if self.problem:
                await asyncio.sleep(RETRY_INTERVAL_SECONDS)
                continue
            self._request_failed.clear()
            await wait_for_event(self._request_failed, PROBE_INTERVAL_SECONDS)
            if self._request_failed.is_set():
                await asyncio.sleep(self._backoff.next_delay())

    @contextmanager
    def record_outcome(self) -> Iterator[None]:
        """Wraps a turn's request, and suppresses its WyomingError so that the caller can fall back."""
        try:
            yield
        except WyomingError as error:
            self._record_problem(error)
            self._request_failed.set()
        else:
            self._backoff.reset()

    def _record_problem(self, error: WyomingError) -> None:
        if not self.problem:
            message = "%s (%s) falls back to the built-in engine from the Wyoming server at %s: %s"
            log.warning(message, self.kind, self.language, self.url, error)
        self.problem = str(error)

    @abstractmethod
    def _select_artifact(self, info: Info) -> None:
        """Choose the model or voice of later requests. Raises WyomingError if none fits."""

    @abstractmethod
    async def _send_trial_request(self) -> None:
        """Send a short request that contains no user data. Raises WyomingError."""
