"""The `[xiaozhi]` settings section."""

from typing import Annotated

from pydantic import Field

from gateway.core.settings_fields import Section, SettingsExtension


class XiaozhiSettings(Section):
    keep_listening: bool = True  # after every reply, like the vendor's server; else only after a question
    settle_ms: Annotated[int, Field(ge=0, le=1000)] = 50  # for the firmware to enter its speaking state


class XiaozhiExtension(SettingsExtension):
    xiaozhi: XiaozhiSettings = XiaozhiSettings()
