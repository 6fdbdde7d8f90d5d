"""Contributes the names of Home Assistant's exposed entities, areas and floors to ASR."""

from dataclasses import dataclass

from gateway.features.home_assistant.entities import EntityCache
from gateway.fleet.device_registry import Caller
from gateway.rescoring.vocabulary import TermGroup, VocabularySource


@dataclass(frozen=True)
class HomeVocabulary(VocabularySource):
    position = 10

    cache: EntityCache

    async def list_term_groups(self, caller: Caller) -> list[TermGroup]:
        resolver = self.cache.resolver
        locations = [*(area.name for area in resolver.areas.values()), *resolver.floors.values()]
        return [
            TermGroup.from_texts("room", locations),
            TermGroup.from_texts("device", (entity.name for entity in resolver.entities)),
        ]
