"""The scheduling matchers, in the order in which the interpreter tries them."""

from gateway.features.scheduling.intents.alarms import AlarmMatcher, SnoozeMatcher
from gateway.features.scheduling.intents.cancellation import CancellationMatcher
from gateway.features.scheduling.intents.choices import ChoiceMatcher
from gateway.features.scheduling.intents.due_times import DueTimeParser
from gateway.features.scheduling.intents.edits import EditMatcher
from gateway.features.scheduling.intents.listing import ListingMatcher
from gateway.features.scheduling.intents.references import ReferenceMatcher
from gateway.features.scheduling.intents.reminders import ReminderMatcher
from gateway.features.scheduling.intents.timer_changes import TimerChangeMatcher
from gateway.features.scheduling.intents.timers import TimerMatcher
from gateway.features.scheduling.settings import SchedulingSettings


def build_matchers():
    times = DueTimeParser(SchedulingSettings())
    alarms, reminders = AlarmMatcher(times), ReminderMatcher(times)
    timers = TimerMatcher(alarms)
    others = (
        TimerChangeMatcher,
        SnoozeMatcher,
        EditMatcher,
        ListingMatcher,
        CancellationMatcher,
        ChoiceMatcher,
    )
    matchers = [timers, alarms, reminders, ReferenceMatcher(timers, alarms, reminders, times)]
    return sorted([*matchers, *(matcher() for matcher in others)], key=lambda matcher: matcher.position)


MATCHERS = build_matchers()
