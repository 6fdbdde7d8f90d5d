"""The [emergency] settings section."""

from typing import Annotated

from pydantic import Field

from gateway.core.settings_fields import Section, SettingsExtension


class EmergencySettings(Section):
    number: Annotated[str, Field(pattern=r"^\+?\d[\d -]{1,19}$")] | None = None  # default: by time zone


class EmergencyExtension(SettingsExtension):
    emergency: EmergencySettings = EmergencySettings()
