"""Settings that several online services share."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from gateway.core.settings_fields import Name, Port, Section, ServicesExtension, VariableName, validate_url

EMAIL_ADDRESS = re.compile(r"[A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]+@[A-Za-z0-9.-]+")


def accept_base_url(example: str, path_pattern: str) -> AfterValidator:
    """Accept a base URL with or without the endpoint's path, which is removed."""
    return AfterValidator(
        lambda url: re.sub(f"{path_pattern}$", "", validate_url(url, ("http", "https"), example))
    )


def _validate_endpoint_url(url: str) -> str:
    url = re.sub(r"(?i)^webcals?:", "https:", url.strip())
    validate_url(url.partition("?")[0], ("http", "https"), "https://example.org/path")
    return url


def _validate_email_address(address: str) -> str:
    if not EMAIL_ADDRESS.fullmatch(address := address.strip()):
        raise ValueError('expected one address without a display name, such as "hearth@example.org"')
    return address


EmailAddress = Annotated[str, AfterValidator(_validate_email_address)]


class EndpointSettings(Section):
    """An address that may itself be a secret, as those of webhooks and private calendars are."""

    url: Annotated[str, AfterValidator(_validate_endpoint_url)] | None = None
    url_env: VariableName | None = None
    token_env: VariableName | None = None

    @model_validator(mode="after")
    def _check_one_url(self) -> Self:
        if bool(self.url) == bool(self.url_env):
            raise ValueError("set either url, or url_env to the environment variable that holds the URL")
        return self


class MailSettings(Section):
    host: Annotated[str, Field(pattern=r"^([A-Za-z0-9._-]+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*)$")]
    sender: EmailAddress
    port: Port = 587
    security: Literal["starttls", "tls", "none"] | None = None  # None: tls on port 465, else starttls
    username: Name | None = None
    password_env: VariableName = "HEARTH_MAIL_PASSWORD"


class MailExtension(ServicesExtension):
    mail: MailSettings | None = None
