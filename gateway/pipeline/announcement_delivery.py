"""Delivery of pending announcements to one device, with retries."""

from collections.abc import Awaitable, Callable

from gateway.core.async_wait import wait_for_event
from gateway.core.clock import Clock
from gateway.fleet.device_registry import Caller
from gateway.fleet.outbox import Announcement, Outbox

RETRY_INTERVAL_SECONDS = 30  # doubles after each unacknowledged attempt
MAX_DELIVERY_ATTEMPTS = 6  # per connection; then it waits for the next turn or connection
POLL_INTERVAL_SECONDS = 0.5

type Deliver = Callable[[Announcement], Awaitable[bool]]  # returns False if the device is busy


async def deliver_announcements(
    outbox: Outbox, clock: Clock, get_caller: Callable[[], Caller], deliver: Deliver
) -> None:
    """Run until cancelled."""
    attempts: dict[str, tuple[int, float]] = {}  # id -> (attempt count, time of the next attempt)
    with outbox.subscribe_device(get_caller) as posted:
        while True:
            posted.clear()
            attempts = {key: state for key, state in attempts.items() if key in outbox.pending}
            for announcement in outbox.list_due(get_caller()):
                count, retry_at = attempts.get(announcement.id, (0, 0))
                is_due = count < MAX_DELIVERY_ATTEMPTS and clock.get_monotonic() >= retry_at
                if is_due and await deliver(announcement):
                    retry_at = clock.get_monotonic() + RETRY_INTERVAL_SECONDS * 2**count
                    attempts[announcement.id] = (count + 1, retry_at)
                    outbox.mark_played(get_caller(), announcement.id)
                    break
            await wait_for_event(posted, POLL_INTERVAL_SECONDS if outbox.list_pending(get_caller()) else None)
