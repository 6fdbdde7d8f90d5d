"""The `[services.phones.NAME]` sections."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from gateway.core.settings_fields import Name, Section, ServicesExtension
from gateway.privacy.settings import EmailAddress, EndpointSettings


class PhoneSettings(Section):
    ntfy: EndpointSettings | None = None
    notify: Annotated[str, Field(pattern=r"^(notify\.)?[a-z0-9_]+$")] | None = None
    email: EmailAddress | None = None
    content: bool = False
    after_seconds: Annotated[float, Field(ge=0, le=86_400)] = 120

    @model_validator(mode="after")
    def _check_one_channel(self) -> Self:
        if sum(map(bool, (self.ntfy, self.notify, self.email))) != 1:
            raise ValueError("set exactly one of ntfy, notify and email")
        return self


class PhonesExtension(ServicesExtension):
    phones: Annotated[dict[Name, PhoneSettings], Field(max_length=100)] = Field(default_factory=dict)

    def list_person_names(self) -> list[str]:
        return list(self.phones)

    @model_validator(mode="after")
    def _check_phone_channels(self) -> Self:
        for name, phone in self.phones.items():
            section = "home" if phone.notify else "mail"  # both are fields of other extensions
            if not phone.ntfy and not getattr(self, section):
                raise ValueError(f"phones.{name} needs [services.{section}]")
        return self
