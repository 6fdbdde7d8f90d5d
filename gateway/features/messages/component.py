from gateway.features.messages.settings import WebhookExtension
from gateway.privacy.contacts.repository import ContactRepository
from gateway.privacy.egress import EgressGateway
from gateway.privacy.settings import MailSettings
from gateway.tools.registry import ToolRegistry


async def setup(
    mail: MailSettings | None,
    services: WebhookExtension,
    egress: EgressGateway,
    contacts: ContactRepository,
    registry: ToolRegistry,
) -> None:
    if mail or services.webhook:
        from gateway.features.messages.tools import MessageTools

        tools = MessageTools(egress, mail, services.webhook)
        await contacts.add_listener(tools.set_contacts)
        registry.register_tools("messages", [tools.build_tool()])
