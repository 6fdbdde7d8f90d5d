"""The people of the household."""

import re
import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import astuple, dataclass
from typing import Self

from gateway.core.declarations import Json
from gateway.core.errors import AdminError, HearthError
from gateway.fleet.arguments import Role
from gateway.store.database import Store

MAX_NAME_CHARS = 80

_PERSON_ID_PATTERN = re.compile("p[0-9a-f]{10}")


@dataclass(frozen=True, slots=True)
class Person:
    id: str
    name: str
    role: Role = "member"
    local_only: bool = False

    def to_json(self) -> Json:
        return {"id": self.id, "name": self.name, "role": self.role, "local_only": self.local_only}


class PersonRegistry(Mapping[str, Person]):
    """People by id, cached in memory. Methods that take a `name` also accept an id."""

    def __init__(self, store: Store, people: Iterable[Person] = ()) -> None:
        self._store, self._people = store, {person.id: person for person in people}

    @classmethod
    async def create_instance(cls, store: Store) -> Self:
        rows = await store.fetch_rows("SELECT * FROM people")
        people = [Person(row["id"], row["name"], row["role"], bool(row["local_only"])) for row in rows]
        return cls(store, people)

    def __getitem__(self, person_id: str) -> Person:
        return self._people[person_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._people)

    def __len__(self) -> int:
        return len(self._people)

    def get_name(self, owner_id: str | None) -> str | None:
        """Return None if `owner_id` is not a person, such as the household."""
        return person.name if (person := self.get(owner_id or "")) else None

    def find_person(self, name: str) -> Person | None:
        key = normalize_name(name).casefold()
        return next((person for person in self.values() if key in (person.name.casefold(), person.id)), None)

    def get_person(self, name: str) -> Person:
        if person := self.find_person(name):
            return person
        raise AdminError(f"Nobody is called {name}. See `hearth person list`.")

    async def get_or_add_person(self, name: str) -> Person:
        if _PERSON_ID_PATTERN.fullmatch(name):  # a removed person's id must not become a new person's name
            return self.get_person(name)
        return self.find_person(name) or await self.add_person(name)

    async def add_person(self, name: str, role: Role = "member", local_only: bool = False) -> Person:
        if self.find_person(name):
            raise AdminError(f"A person named {name} already exists. Use `hearth person set`.")
        person = Person(f"p{secrets.token_hex(5)}", normalize_name(name), role, local_only)
        self._people[person.id] = person  # before the await, so that concurrent calls add no duplicate
        try:
            return await self.save_person(person)
        except HearthError:
            del self._people[person.id]
            raise

    async def save_person(self, person: Person) -> Person:
        await self._store.fetch_rows(
            "INSERT INTO people VALUES (?1, ?2, ?3, ?4)"
            " ON CONFLICT DO UPDATE SET name = ?2, role = ?3, local_only = ?4",
            *astuple(person),
        )
        self._people[person.id] = person
        return person

    def evict_person(self, person_id: str) -> None:
        """Call after the person's row has been deleted."""
        self._people.pop(person_id, None)


def normalize_name(name: str) -> str:
    """Collapse whitespace in the name of a person, device or room, and validate it."""
    name = " ".join(name.split())
    if not 0 < len(name) <= MAX_NAME_CHARS or not name.isprintable():
        raise AdminError(f"A name must have 1 to {MAX_NAME_CHARS} printable characters.")
    return name
