"""Who has a memory, and who may read what an unknown speaker said at a shared device."""

from collections.abc import Iterable
from dataclasses import replace

from gateway.core.data_labels import HOUSEHOLD
from gateway.core.errors import AdminError
from gateway.fleet.device_registry import Caller
from gateway.fleet.person_registry import PersonRegistry
from gateway.memory.language_data import format_phrase
from gateway.memory.records import Memory


def resolve_memory_owner(people: PersonRegistry, name: str | None) -> str:
    if name and (person := people.get_person(name)).role == "guest":
        raise AdminError(f"{name} is a guest, and guests have no memory.")
    return person.id if name else HOUSEHOLD


def get_accessible_owners(caller: Caller) -> set[str]:
    """Return the owners whose notes `caller` may list, and whose memories they may delete."""
    return {caller.owner_id} if caller.role in ("child", "guest") else {caller.owner_id, HOUSEHOLD}


def filter_readable(caller: Caller, memories: Iterable[Memory]) -> list[Memory]:
    """A child reads nothing from a shared device. No person reads a first-person statement from one.

    A shared device reads such a statement attributed to an unknown speaker, never as the caller's own.
    """
    readable = []
    for memory in memories:
        if not memory.is_anonymous:
            if not (memory.is_from_shared_device and caller.role == "child"):
                readable.append(memory)
        elif not caller.person:
            attributed = format_phrase(caller.language, "unknown_speaker", text=memory.quote)
            readable.append(replace(memory, dated_text=attributed))
    return readable
