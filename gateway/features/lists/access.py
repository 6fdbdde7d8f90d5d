"""Decides which lists a person may use, and which of them a name denotes."""

from collections.abc import Sequence
from dataclasses import dataclass

from gateway.core.data_labels import HOUSEHOLD
from gateway.features.lists.names import SHOPPING, TO_DO, normalize_list_name, resolve_synonym
from gateway.features.lists.repository import ListKey, ListRepository
from gateway.fleet.person_registry import PersonRegistry
from gateway.nlu.grammar import GRAMMARS

SHOPPING_KEY = ListKey(HOUSEHOLD, SHOPPING)


@dataclass(frozen=True, slots=True)
class NamedList:
    key: ListKey
    exists: bool = True  # it is built in, has items or is shared
    shared_with: tuple[str | None, ...] = ()  # person ids; None is the whole household

    @property
    def is_household_data(self) -> bool:
        return self.key.owner_id == HOUSEHOLD or None in self.shared_with


@dataclass(frozen=True)
class ListAccess:
    """`user_id` is a person's id, or HOUSEHOLD for a shared device."""

    repository: ListRepository
    people: PersonRegistry

    async def list_accessible(self, user_id: str) -> list[NamedList]:
        """Return the shopping list, the user's own lists, and then those of other owners."""
        shares = await self.repository.read_shares()
        built_in = [SHOPPING_KEY, ListKey(user_id, TO_DO), ListKey(HOUSEHOLD, TO_DO)]
        keys = dict.fromkeys([*built_in, *await self.repository.read_keys(), *shares])
        lists = (NamedList(key, shared_with=tuple(shares.get(key, ()))) for key in keys)
        return sorted(
            (target for target in lists if self._has_access(user_id, target.key, target.shared_with)),
            key=lambda target: target.key != SHOPPING_KEY and target.key.owner_id != user_id,
        )

    async def may_use_list(self, user_id: str, key: ListKey) -> bool:
        return self._has_access(user_id, key, (await self.repository.read_shares()).get(key, ()))

    def may_share_list(self, user_id: str, key: ListKey) -> bool:
        """A list that was created on a shared device belongs to every adult."""
        is_adult = user_id in self.people and self.people[user_id].role in ("member", "owner")
        return key.owner_id == user_id or (key.owner_id == HOUSEHOLD and is_adult)

    async def find_list(self, user_id: str, text: str) -> NamedList | None:
        """An unknown name denotes a new list of the user's. None is another person's unshared to-do list.

        The result does not depend on any list that the user may not use, so it cannot disclose one.
        """
        name, lists = normalize_list_name(text), await self.list_accessible(user_id)
        if not any(candidate.key.name == name for candidate in lists):
            name = resolve_synonym(name)
        owned_key = self._parse_owned_name(name)
        for candidate in lists:
            if candidate.key.name == name or candidate.key == owned_key:
                return candidate
        if owned_key and owned_key.name == TO_DO:
            return None
        return NamedList(ListKey(user_id, name), exists=False)

    def _has_access(self, user_id: str, key: ListKey, shared_with: Sequence[str | None]) -> bool:
        is_shared = key == SHOPPING_KEY or None in shared_with or user_id in shared_with
        return is_shared or self.may_share_list(user_id, key)

    def _parse_owned_name(self, name: str) -> ListKey | None:
        """Parse "Ben's to-do" or "family to-do"."""
        for grammar in GRAMMARS.values():
            if slots := grammar.match_slots("list_owned_name", name):
                person = self.people.find_person(slots["owner"]) if "owner" in slots else None
                if person or "owner" not in slots:
                    return ListKey(person.id if person else HOUSEHOLD, normalize_list_name(slots["name"]))
        return None
