"""Contributes the names and items of lists to ASR."""

from dataclasses import dataclass

from gateway.features.lists.access import ListAccess
from gateway.features.lists.repository import ListRepository
from gateway.fleet.device_registry import Caller
from gateway.rescoring.vocabulary import TermGroup, VocabularySource


@dataclass(frozen=True)
class ListVocabulary(VocabularySource):
    position = 30

    access: ListAccess
    repository: ListRepository

    async def list_term_groups(self, caller: Caller) -> list[TermGroup]:
        keys = [target.key for target in await self.access.list_accessible(caller.owner_id)]
        return [
            TermGroup.from_texts("list", (key.name for key in keys)),
            TermGroup.from_texts("item", await self.repository.read_item_texts(keys)),
        ]
