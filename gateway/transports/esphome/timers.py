"""Mirrors the hub's timers to the countdowns on a device's LED ring or screen."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from gateway.core.async_wait import wait_for_event
from gateway.core.data_labels import HOUSEHOLD
from gateway.features.scheduling.entry import ScheduleEntry
from gateway.features.scheduling.repository import ScheduleRepository
from gateway.fleet.device_registry import Caller
from gateway.fleet.outbox import Outbox
from gateway.transports.esphome.settings import EsphomeSettings

MAX_DISPLAYED_TIMERS = 16  # earliest first; each uses memory on the device
POLL_INTERVAL_SECONDS = 1  # while an expired timer awaits delivery, possibly on another device

TimerEvent = Literal["STARTED", "UPDATED", "CANCELLED", "FINISHED"]
# Arguments: the event, the timer's id and name, its total and remaining seconds, and whether it is running.
SendTimer = Callable[[TimerEvent, str, str, int, int, bool], None]


@dataclass
class TimerMirror:
    """One per device. It outlives connections, as the device's countdowns do."""

    settings: EsphomeSettings
    schedule: ScheduleRepository
    outbox: Outbox
    get_caller: Callable[[], Caller]
    _displayed: dict[str, ScheduleEntry] = field(default_factory=dict, init=False, repr=False)
    _finished: set[str] = field(default_factory=set, init=False)

    async def run(self, send: SendTimer, supports_announcements: bool) -> None:
        """Run until cancelled. With `supports_announcements`, an expired timer waits for `on_announced`."""
        resend_all = True  # the device may have restarted
        with self.schedule.watch_changes() as changed:
            while True:
                changed.clear()
                self._sync_timers(send, resend_all)
                resend_all = False
                expired_ids = [entry.id for entry in self._displayed.values() if entry.fired_at]
                while expired_ids and not supports_announcements:
                    self._finish_timer(send, expired_ids.pop(0))
                await wait_for_event(changed, POLL_INTERVAL_SECONDS if expired_ids else None)

    def on_announced(self, send: SendTimer, timer_id: str) -> None:
        if self.settings.ring_timers:
            self._finish_timer(send, timer_id)

    def clear(self, send: SendTimer) -> None:
        while self._displayed:
            self._send_event(send, "CANCELLED", self._displayed.popitem()[1])

    def _finish_timer(self, send: SendTimer, timer_id: str) -> None:
        """FINISHED makes the device ring until it is dismissed."""
        if entry := self._displayed.pop(timer_id, None):
            self._finished.add(timer_id)
            self._send_event(send, "FINISHED", entry)

    def _sync_timers(self, send: SendTimer, resend_all: bool) -> None:
        caller, now = self.get_caller(), self.schedule.read_clock()
        self._finished &= self.schedule.entries.keys()
        timers = [
            entry
            for entry in self.schedule.entries.values()
            if (entry.kind, entry.device_id) == ("timer", caller.device.id)
            and entry.labels.owner in (caller.owner_id, HOUSEHOLD)
            and not (entry.fired_at and (entry.id in self._finished or entry.id not in self.outbox.pending))
        ]
        timers.sort(key=lambda entry: entry.get_remaining_seconds(now))
        expected = {entry.id: entry for entry in timers[:MAX_DISPLAYED_TIMERS]}
        for timer_id in self._displayed.keys() - expected.keys():
            self._send_event(send, "CANCELLED", self._displayed.pop(timer_id))
        for timer_id, entry in expected.items():
            if resend_all or timer_id not in self._displayed:
                self._send_event(send, "STARTED", entry)
            elif entry != self._displayed[timer_id]:
                self._send_event(send, "UPDATED", entry)
            self._displayed[timer_id] = entry

    def _send_event(self, send: SendTimer, event: TimerEvent, entry: ScheduleEntry) -> None:
        remaining = max(0, round(entry.get_remaining_seconds(self.schedule.read_clock())))
        total = max(entry.duration or 0, remaining)
        send(event, entry.id, entry.text, total, remaining, entry.paused_seconds is None)
