"""The `[services.webhook]` section. `[services.mail]` is shared, and is in `gateway.privacy.settings`."""

from gateway.core.settings_fields import ServicesExtension
from gateway.privacy.settings import EndpointSettings


class WebhookExtension(ServicesExtension):
    webhook: EndpointSettings | None = None
