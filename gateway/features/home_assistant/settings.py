"""The `[services.home]` section."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from gateway.core.settings_fields import Section, ServicesExtension, VariableName
from gateway.privacy.settings import accept_base_url

DEFAULT_URL = "http://homeassistant.local:8123"


def _validate_entity_pattern(pattern: str) -> str:
    if not re.fullmatch(r"\*|[a-z0-9_*]+\.[a-z0-9_*]+", pattern := pattern.strip().lower()):
        raise ValueError('expected an entity id such as "light.kitchen", with * as a wildcard')
    return pattern


EntityPattern = Annotated[str, AfterValidator(_validate_entity_pattern)]
EntityPatterns = Annotated[tuple[EntityPattern, ...], Field(max_length=5000)]


class HomeAssistantSettings(Section):
    url: Annotated[str, accept_base_url(DEFAULT_URL, "/api")] = DEFAULT_URL
    token_env: VariableName = "HEARTH_HOME_ASSISTANT_TOKEN"
    expose: EntityPatterns | None = None  # None: the entities that Home Assistant exposes to Assist
    doors: EntityPatterns = ()  # entities to treat as doors although their metadata does not indicate it


class HomeAssistantExtension(ServicesExtension):
    home: HomeAssistantSettings | None = None
