"""The interface to Home Assistant's notify services. `features.home_assistant` implements it."""

from typing import Annotated, Protocol

from gateway.core.injection import Discovered
from gateway.privacy.egress import EgressContext


class NotifyProtocol(Protocol):
    async def send_notification(self, context: EgressContext, service: str, title: str, text: str) -> None:
        """Write the notification to the egress log, and send it. Raises `ServiceError`."""


NotifyService = Annotated[NotifyProtocol, Discovered("notify")]
