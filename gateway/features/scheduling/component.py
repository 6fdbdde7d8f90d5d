from gateway.agent.dialog_manager import DialogManager
from gateway.agent.private_turns import PrivateTurns
from gateway.core.injection import Lifespan
from gateway.features.scheduling.repository import ScheduleRepository
from gateway.features.scheduling.scheduler import Scheduler
from gateway.features.scheduling.selection import EntryFinder
from gateway.features.scheduling.tools.alarms import AlarmTools
from gateway.features.scheduling.tools.cancellation import CancellationTools
from gateway.features.scheduling.tools.edits import EditTools
from gateway.features.scheduling.tools.listing import ListingTools
from gateway.features.scheduling.tools.reminders import ReminderTools
from gateway.features.scheduling.tools.snooze import SnoozeTools
from gateway.features.scheduling.tools.timers import TimerTools
from gateway.tools.registry import ToolRegistry


async def setup(
    registry: ToolRegistry,
    timers: TimerTools,
    alarms: AlarmTools,
    reminders: ReminderTools,
    edits: EditTools,
    snooze: SnoozeTools,
    listing: ListingTools,
    cancellation: CancellationTools,
    schedule: ScheduleRepository,
    scheduler: Scheduler,
    private_turns: PrivateTurns,
    finder: EntryFinder,
    dialog: DialogManager,
    lifespan: Lifespan,
) -> None:
    groups = (timers, alarms, reminders, edits, snooze, listing, cancellation)
    registry.register_tools("scheduling", [tool for group in groups for tool in group.build_tools()])
    private_turns.listeners.append(schedule.mark_local_only)
    dialog.stop_listeners.append(finder.silence_entries)
    lifespan.start_task(scheduler.run())
