"""The [services.calendars] settings section."""

from typing import Annotated

from pydantic import Field

from gateway.core.settings_fields import Name, ServicesExtension
from gateway.privacy.settings import EndpointSettings


class SubscriptionSettings(EndpointSettings):
    person: Name | None = None  # None: visible to the whole household


class CalendarExtension(ServicesExtension):
    calendars: Annotated[dict[Name, SubscriptionSettings], Field(max_length=20)] = Field(default_factory=dict)

    def list_person_names(self) -> list[str]:
        return [subscription.person for subscription in self.calendars.values() if subscription.person]
