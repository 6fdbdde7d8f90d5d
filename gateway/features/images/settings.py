from typing import Annotated

from pydantic import AfterValidator, Field

from gateway.core.settings_fields import Name, OpenAiUrl, Section, ServicesExtension, VariableName


class ImageSettings(Section):
    url: Annotated[OpenAiUrl, AfterValidator(lambda url: url.removesuffix("/images/generations"))]
    model: Name = "gpt-image-2.6-flare"
    size: Annotated[str, Field(pattern=r"^(\d+x\d+|auto)$")] = "1024x1024"
    api_key_env: VariableName | None = None  # no default, so the LLM's key never goes to another provider


class ImageExtension(ServicesExtension):
    pictures: ImageSettings | None = None
