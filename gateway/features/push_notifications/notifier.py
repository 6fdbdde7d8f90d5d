"""Polls the outbox, and sends each overdue announcement to its owner's phone at most once."""

import asyncio
import logging
from collections import defaultdict
from dataclasses import dataclass, field

from gateway.core.backoff import Backoff
from gateway.core.clock import Clock
from gateway.core.data_labels import HOUSEHOLD
from gateway.core.errors import HearthError
from gateway.core.injection import Lazy
from gateway.core.rate_limit import TokenBucket
from gateway.core.settings import Settings
from gateway.features.push_notifications.repository import SentMarkers
from gateway.features.push_notifications.settings import PhoneSettings, PhonesExtension
from gateway.fleet.device_registry import DeviceRegistry
from gateway.fleet.outbox import Announcement, Outbox
from gateway.fleet.person_registry import PersonRegistry
from gateway.privacy.egress import EgressContext
from gateway.privacy.policy import EgressPolicy
from gateway.privacy.service_http_client import ServiceEndpoint, ServiceError, ServiceHttpClient
from gateway.privacy.smtp_client import SmtpClient
from gateway.tools.notify_service import NotifyService
from gateway.tools.response_formatter import FORMATTERS

POLL_INTERVAL_SECONDS = 1
MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 5, 3600
MAX_PER_HOUR = 30  # per owner; further notifications are delayed
MAX_TEXT_CHARS = 1000  # ntfy turns more than 4,096 bytes into an attachment

log = logging.getLogger(__name__)


@dataclass
class _Throttle:
    rate_limit: TokenBucket = field(default_factory=lambda: TokenBucket(MAX_PER_HOUR, MAX_PER_HOUR / 3600))
    backoff: Backoff = field(default_factory=lambda: Backoff(MIN_RETRY_SECONDS, MAX_RETRY_SECONDS))
    retry_at: float = 0  # monotonic


@dataclass(frozen=True)
class PushSender:
    """Builds a notification, and sends it on the phone's channel."""

    settings: Settings
    devices: DeviceRegistry
    policy: EgressPolicy
    http_client: ServiceHttpClient
    get_smtp_client: Lazy[SmtpClient]
    notify_service: NotifyService

    async def send_notification(self, phone: PhoneSettings, announcement: Announcement) -> None:
        device, text = self.devices.devices.get(announcement.device or ""), announcement.text
        language = (device and device.language) or self.settings.language
        omits_content = not phone.content or (device and device.local_only)
        if omits_content or await self.policy.is_local_only([text], [announcement.labels]):
            text = FORMATTERS[language].render_verbatim("phone_waiting")
        text, subject = text[:MAX_TEXT_CHARS], FORMATTERS[language].render_verbatim("phone_subject")
        owner_id = announcement.labels.owner
        context = EgressContext(announcement.id, owner_id, owner_id, "an unacknowledged announcement")
        if phone.ntfy:
            await self.http_client.post(context, ServiceEndpoint.from_settings(phone.ntfy), text)
        elif phone.email:
            await (await self.get_smtp_client()).send_email(context, phone.email, subject, text)
        elif phone.notify:
            service = phone.notify.removeprefix("notify.")
            await self.notify_service.send_notification(context, service, subject, text)


class PushNotifier:
    def __init__(
        self,
        services: PhonesExtension,
        outbox: Outbox,
        people: PersonRegistry,
        markers: SentMarkers,
        sender: PushSender,
        clock: Clock,
    ) -> None:
        self._phones = {name.casefold(): phone for name, phone in services.phones.items()}
        self._outbox, self._people, self._markers = outbox, people, markers
        self._sender, self._clock = sender, clock
        self._throttles: defaultdict[str, _Throttle] = defaultdict(_Throttle)  # by owner id

    async def run(self) -> None:
        valid_keys = {HOUSEHOLD, *self._people, *(person.name.casefold() for person in self._people.values())}
        if key_count := len(self._phones.keys() - valid_keys):
            log.warning("%d keys of services.phones match no person. See `hearth person list`.", key_count)
        await self._markers.load()
        pending = self._outbox.pending
        while True:
            try:
                for announcement_id in self._markers.ids - pending.keys():
                    await self._markers.delete_marker(announcement_id)
                for announcement in list(pending.values()):
                    if announcement.id in pending and announcement.id not in self._markers.ids:
                        await self._notify_if_due(announcement)
            except HearthError as error:
                log.warning("push notifications: %s", error.message)
                await asyncio.sleep(MIN_RETRY_SECONDS)
            await asyncio.sleep(POLL_INTERVAL_SECONDS)

    async def _notify_if_due(self, announcement: Announcement) -> None:
        owner_id = announcement.labels.owner
        person, phone = self._people.get(owner_id), self._phones.get(owner_id)
        if person and person.name.casefold() != HOUSEHOLD:  # that key selects the shared phone
            phone = phone or self._phones.get(person.name.casefold())
        age_seconds = abs(self._clock.get_time() - announcement.at)  # the clock may have been set back
        if not phone or age_seconds < phone.after_seconds:
            return
        throttle = self._throttles[owner_id]
        if self._clock.get_monotonic() < throttle.retry_at or throttle.rate_limit.get_wait_seconds():
            return
        # Record it before sending, so that a crash cannot cause a duplicate. It stays queued for devices.
        await self._markers.add_marker(announcement.id)
        throttle.rate_limit.take_token()  # after the write, so that retries on a full disk consume no tokens
        try:
            await self._sender.send_notification(phone, announcement)
            throttle.backoff.reset()
        except ServiceError as error:
            log.warning("push notification for announcement %s failed: %s", announcement.id, error)
            throttle.retry_at = self._clock.get_monotonic() + throttle.backoff.next_delay()
            if error.safe_to_retry:
                await self._markers.delete_marker(announcement.id)
