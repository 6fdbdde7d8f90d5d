"""Refreshes subscribed calendars. If a fetch fails, the previous copy stays in use."""

import logging
from dataclasses import dataclass
from typing import cast

from gateway.core.clock import Clock
from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.core.errors import AdminError, HearthError
from gateway.core.settings import Settings
from gateway.features.calendar.models import CalendarError
from gateway.features.calendar.repository import EventRepository
from gateway.features.calendar.settings import CalendarExtension
from gateway.fleet.person_registry import PersonRegistry
from gateway.privacy.egress import EgressContext
from gateway.privacy.service_http_client import ServiceEndpoint, ServiceError, ServiceHttpClient

REFRESH_INTERVAL_SECONDS, RETRY_INTERVAL_SECONDS = 3600, 300
MAX_BYTES = 16 << 20

log = logging.getLogger(__name__)


@dataclass
class SubscriptionRefresher:
    settings: Settings
    repository: EventRepository
    people: PersonRegistry
    http_client: ServiceHttpClient
    clock: Clock

    def __post_init__(self) -> None:
        self.subscriptions = cast(CalendarExtension, self.settings.services).calendars
        self._next_refresh: dict[str, float] = {}

    def resolve_owners(self) -> dict[str, str]:
        """Map each subscription's name to its owner id. Omits a subscription whose person does not exist."""
        owners = {}
        for name, settings in self.subscriptions.items():
            try:
                owners[name] = self.people.get_person(settings.person).id if settings.person else HOUSEHOLD
            except AdminError:
                log.warning("services.calendars.%s.person does not exist. See `hearth person list`.", name)
        return owners

    async def refresh_due(self) -> None:
        for name, owner_id in self.resolve_owners().items():
            try:
                if self.clock.get_monotonic() >= self._next_refresh.get(name, 0):
                    await self._fetch_calendar(name, owner_id)
                    self._next_refresh[name] = self.clock.get_monotonic() + REFRESH_INTERVAL_SECONDS
            except (ServiceError, HearthError) as error:
                log.warning("services.calendars.%s: %s", name, error)
            except CalendarError:  # its message quotes an event, so it is not logged
                log.warning("services.calendars.%s is invalid. `hearth calendar import` shows why.", name)

    async def _fetch_calendar(self, name: str, owner_id: str) -> None:
        endpoint = ServiceEndpoint.from_settings(self.subscriptions[name])
        context = EgressContext("", owner_id, owner_id, f"the subscribed calendar {name}")
        response = await self.http_client.get(context, endpoint, max_bytes=MAX_BYTES)
        parsed = await self.repository.import_file(response.body, DataLabels(owner_id, untrusted=True), name)
        if parsed.report.warning_count:  # the warnings quote events, so only their count is logged
            message = "services.calendars.%s: %d entries skipped, %d warnings. See `hearth calendar import`."
            log.warning(message, name, parsed.report.skipped_count, parsed.report.warning_count)
