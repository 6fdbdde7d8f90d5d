from gateway.agent.private_turns import PrivateTurns
from gateway.core.injection import Lifespan
from gateway.features.calendar.alarms import AlarmScheduler
from gateway.features.calendar.repository import EventRepository
from gateway.features.calendar.subscriptions import RETRY_INTERVAL_SECONDS, SubscriptionRefresher
from gateway.features.calendar.tools import CalendarTools
from gateway.tools.registry import ToolRegistry


async def setup(
    registry: ToolRegistry,
    tools: CalendarTools,
    repository: EventRepository,
    refresher: SubscriptionRefresher,
    alarms: AlarmScheduler,
    private_turns: PrivateTurns,
    lifespan: Lifespan,
) -> None:
    registry.register_tools("calendar", tools.build_tools())
    private_turns.tables.add("calendar")
    await repository.prune_subscriptions(refresher.resolve_owners())
    lifespan.start_task(repository.build_index())
    lifespan.start_task(alarms.run())
    if refresher.subscriptions:
        lifespan.start_periodic_task("calendar subscriptions", refresher.refresh_due, RETRY_INTERVAL_SECONDS)
