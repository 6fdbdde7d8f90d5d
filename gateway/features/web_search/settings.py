from typing import Annotated

from gateway.core.settings_fields import Section, ServicesExtension
from gateway.privacy.settings import accept_base_url


class SearchSettings(Section):
    url: Annotated[str, accept_base_url("http://searxng.local:8080", "/search")]


class SearchExtension(ServicesExtension):
    search: SearchSettings | None = None
