"""The [everyday] settings section."""

import re
from datetime import time
from typing import Annotated

from pydantic import BeforeValidator, Field

from gateway.core.settings_fields import Section, SettingsExtension


def _parse_time_of_day(value: object) -> time:
    if not (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(?::00)?", str(value).strip())):
        raise ValueError('write a time on the 24-hour clock, such as "09:00"')
    return time(int(match[1]), int(match[2]))


class SchedulingSettings(Section):
    snooze_minutes: Annotated[int, Field(ge=1, le=120)] = 9
    morning: Annotated[time, BeforeValidator(_parse_time_of_day)] = time(9)  # default time of a reminder


class SchedulingExtension(SettingsExtension):
    everyday: SchedulingSettings = SchedulingSettings()
