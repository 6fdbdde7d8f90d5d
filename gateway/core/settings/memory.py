"""Settings for long-term memory and documents."""

from typing import Annotated

from pydantic import Field

from gateway.core.settings_fields import Name, Section

MAX_RETENTION_DAYS = 36_500


class MemorySettings(Section):
    folders: Annotated[tuple[Name, ...], Field(max_length=100)] = ()
    documents_stay_local: bool = False
    scan_seconds: Annotated[float, Field(ge=0.1, le=86_400)] = 60
    idle_seconds: Annotated[float, Field(ge=0.1, le=3000)] = 120  # below the conversation timeout
    retention_days: Annotated[int, Field(ge=0, le=MAX_RETENTION_DAYS)] = 0  # 0 is unlimited
