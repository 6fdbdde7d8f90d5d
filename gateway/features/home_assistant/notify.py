"""Sends push notifications through Home Assistant, which forwards them to an external push service."""

from gateway.core.injection import Lazy
from gateway.features.home_assistant.client import HomeAssistantClient
from gateway.privacy.egress import EgressContext, EgressGateway
from gateway.tools.notify_service import NotifyProtocol


class HomeAssistantNotifier(NotifyProtocol):
    def __init__(self, egress: EgressGateway, get_client: Lazy[HomeAssistantClient]) -> None:
        self._egress, self._get_client = egress, get_client

    async def send_notification(self, context: EgressContext, service: str, title: str, text: str) -> None:
        client, body = await self._get_client(), {"title": title, "message": text}
        url = f"{client.url}/api/services/notify/{service}"
        await self._egress.log_unredacted_request(context, url, body)
        await client.call_service("notify", service, body)
