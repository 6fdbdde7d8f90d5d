"""The interface through which other features use the schedule. `features.scheduling` implements it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, NamedTuple, Protocol

from gateway.core.data_labels import DataLabels
from gateway.core.injection import Discovered
from gateway.fleet.device_registry import Caller
from gateway.llm.types import ToolCall
from gateway.store.database import Connection
from gateway.tools.tool import ToolContext

MAX_CLOCK_CORRECTION_SECONDS = 3600  # a smaller backward step must not fire an alarm twice


@dataclass(frozen=True, slots=True)
class ClockReading:
    wall: float  # may be wrong, and may jump
    uptime: float  # monotonic, but valid only within one boot
    boot_id: str
    is_settled: bool = True  # false while NTP may still correct the clock after a boot
    offset: float = 0  # of `wall` from the trusted clock's estimate: nonzero while a jump is unconfirmed

    @property
    def earliest(self) -> float:
        """A lower bound of the true time."""
        return self.wall - max(self.offset, 0)

    @property
    def latest(self) -> float:
        """An upper bound of the true time."""
        return self.wall - min(self.offset, 0)


class Reminder(NamedTuple):
    id: str
    text: str
    due: float
    labels: DataLabels


class ScheduleProtocol(Protocol):
    def read_clock(self) -> ClockReading: ...

    def list_entry_ids(self) -> set[str]: ...

    def list_reminders(self, caller: Caller, start: datetime, end: datetime) -> list[Reminder]:
        """Return the first occurrence in [`start`, `end`) of each of the caller's reminders, earliest first.

        `start` must be in the household's time zone, not at a fixed offset.
        """

    async def delete_entry(self, entry_id: str) -> None: ...

    async def add_reminders(self, write: Callable[[Connection], list[Reminder]]) -> None:
        """Run `write`, and add the reminders that it returns in the same transaction."""

    async def schedule_call(self, call: ToolCall, context: ToolContext, at: datetime, text: str) -> str:
        """Schedule `call`. Permissions are checked when it runs, but any confirmation must be given now.

        `text`, such as "turn off the lights", identifies the action in replies. Returns the entry's id.
        Raises HearthError if the caller has too many entries.
        """


Schedule = Annotated[ScheduleProtocol, Discovered("repository")]
