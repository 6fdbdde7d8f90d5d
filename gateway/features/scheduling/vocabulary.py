"""Contributes the names of timers and alarms, and the subjects of reminders, to ASR."""

from dataclasses import dataclass

from gateway.features.scheduling.repository import ScheduleRepository
from gateway.fleet.device_registry import Caller
from gateway.rescoring.vocabulary import TermGroup, VocabularySource


@dataclass(frozen=True)
class ScheduleVocabulary(VocabularySource):
    position = 20

    schedule: ScheduleRepository

    async def list_term_groups(self, caller: Caller) -> list[TermGroup]:
        entries = (entry for entry in self.schedule.entries.values() if entry.is_accessible(caller))
        return [TermGroup.from_texts("label", (entry.text for entry in entries if entry.kind != "action"))]
