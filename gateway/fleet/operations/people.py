"""Admin operations on the people of the household."""

from dataclasses import replace

from gateway.core.declarations import CommandGroup, Json, declare_operation, drop_none_values
from gateway.core.errors import AdminError
from gateway.core.settings import Settings
from gateway.fleet.arguments import LocalOnly, Role
from gateway.fleet.person_registry import Person, PersonRegistry, normalize_name

PERSON_GROUP = CommandGroup("person", "add, list, change and remove people")


@declare_operation("person add", "add a person", console=True)
async def add_person(
    people: PersonRegistry, /, name: str, *, role: Role = "member", local_only: LocalOnly = None
) -> Json:
    return (await people.add_person(name, role, bool(local_only))).to_json()


@declare_operation("person set", "change a person", console=True)
async def update_person(
    people: PersonRegistry, /, name: str, *, role: Role | None = None, local_only: LocalOnly = None
) -> Json:
    person = replace(people.get_person(name), **drop_none_values(role=role, local_only=local_only))
    return (await people.save_person(person)).to_json()


@declare_operation("person list", "list the people", console=True)
async def list_people(people: PersonRegistry, /) -> Json:
    return [person.to_json() for person in people.values()]


@declare_operation(console=True)
async def rename_person(people: PersonRegistry, settings: Settings, /, name: str, new_name: str) -> Json:
    person = people.get_person(name)
    if people.find_person(new_name) not in (None, person):
        raise AdminError(f"A person named {new_name} already exists.")
    check_not_in_settings(settings, person)
    return (await people.save_person(replace(person, name=normalize_name(new_name)))).to_json()


def check_not_in_settings(settings: Settings, person: Person) -> None:
    """Settings refer to people by name, so a rename or removal would break the reference."""
    if person.name.casefold() in (name.casefold() for name in settings.collect_person_names()):
        raise AdminError(f"hearth.toml has a phone or a calendar for {person.name}. Change that first.")
