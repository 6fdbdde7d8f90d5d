"""What the tools that list and cancel entries need to know about each kind of entry."""

from dataclasses import dataclass

from gateway.features.scheduling.entry import EntryKind
from gateway.features.scheduling.selection import DATED_SELECTOR, TIMER_SELECTOR
from gateway.fleet.arguments import Role
from gateway.tools.tool import Arguments


@dataclass(frozen=True, slots=True)
class KindInfo:
    noun: str
    skill: str
    selector: Arguments
    min_role: Role = "child"

    @property
    def list_tool(self) -> str:
        return f"list_{self.noun.replace(' ', '_')}s"

    @property
    def cancel_tool(self) -> str:
        return f"cancel_{self.noun.replace(' ', '_')}"


KINDS: dict[EntryKind, KindInfo] = {
    "timer": KindInfo("timer", "timers", TIMER_SELECTOR, "guest"),
    "alarm": KindInfo("alarm", "alarms", DATED_SELECTOR),
    "reminder": KindInfo("reminder", "reminders", DATED_SELECTOR),
    "action": KindInfo("scheduled action", "reminders", DATED_SELECTOR),
}
TOOL_KINDS: dict[str, EntryKind] = {
    tool: kind
    for kind, info in KINDS.items()
    for tool in (info.list_tool, info.cancel_tool, f"set_{kind}", f"change_{kind}")
}
