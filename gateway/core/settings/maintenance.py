"""Settings for backups and retention."""

from typing import Annotated

from pydantic import Field

from gateway.core.settings_fields import Name, Section

Mebibytes = Annotated[int, Field(strict=True, ge=1, le=1 << 22)]


class BackupSettings(Section):
    folder: Name = "backups"
    hour: Annotated[int, Field(strict=True, ge=0, le=23)] = 3
    keep_days: Annotated[int, Field(strict=True, ge=1, le=3650)] = 7


class RetentionSettings(Section):
    history_mib: Mebibytes = 1024  # several years of heavy use
    store_mib: Mebibytes = 8192  # twice the size of history, images and a million memories
