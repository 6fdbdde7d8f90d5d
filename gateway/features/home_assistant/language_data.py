"""Per-language name patterns and response templates for Home Assistant."""

import re
from functools import cache

from pydantic import BaseModel

from gateway.locales.loader import load_locale_file


class HomeLanguageData(BaseModel, frozen=True):
    name_fillers: frozenset[str]  # tokens that are ignored in a name
    door_name: re.Pattern[str]  # matches the name of an entity that may grant entry
    non_door_name: re.Pattern[str]
    shade_name: re.Pattern[str]
    planned: dict[str, str]  # by action: describes it before it runs
    completed: dict[str, str]  # by action
    states: dict[str, str]  # also colors and modes
    units: dict[str, str]
    templates: dict[str, str]

    def format_text(self, template: str, /, **fields: object) -> str:
        return self.templates[template].format(**fields)

    def join_sentences(self, *sentences: str) -> str:
        return self.templates["space"].join(filter(None, sentences))


@cache
def load_language_data() -> dict[str, HomeLanguageData]:
    """Loaded on first use, so that a hub without Home Assistant compiles no pattern."""
    locales = load_locale_file("home_assistant")
    return {code: HomeLanguageData.model_validate(data) for code, data in locales.items()}
