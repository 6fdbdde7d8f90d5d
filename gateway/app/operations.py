"""Admin operations that span several layers."""

import asyncio

from gateway.agent.agent import Agent
from gateway.console.repository import LoginRepository
from gateway.core.declarations import Json, declare_operation
from gateway.core.errors import AdminError
from gateway.core.settings import Settings
from gateway.fleet.device_registry import DeviceRegistry
from gateway.fleet.operations.people import check_not_in_settings
from gateway.fleet.person_registry import PersonRegistry
from gateway.memory.deleter import MemoryDeleter


@declare_operation(console=True)
async def remove_person(
    people: PersonRegistry,
    devices: DeviceRegistry,
    logins: LoginRepository,
    deleter: MemoryDeleter,
    agent: Agent | None,
    settings: Settings,
    /,
    name: str,
    dry_run: bool = False,
) -> Json:
    """Cancel their tasks, revoke their devices and delete their data. `dry_run` only validates `name`."""
    person = people.get_person(name)
    if person.id == await logins.get_owner_id():
        raise AdminError(f"{person.name} owns the console's login, and cannot be removed.")
    check_not_in_settings(settings, person)

    async def revoke_and_delete() -> None:
        if agent:
            await agent.cancel_tasks(person.id)
        for device in list(devices.devices.values()):
            if device.person == person.id:
                await devices.update_device(device.id, person=None, revoked=True)
        if agent:
            await agent.cancel_tasks(person.id)  # tasks that started before the revocation
        await deleter.delete_person(person.id)

    if not dry_run:
        await asyncio.shield(revoke_and_delete())
    return {"removed": person.name}
