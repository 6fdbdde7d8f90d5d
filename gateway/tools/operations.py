"""Admin operations on tools, pending approvals, skills, MCP servers and the door PIN."""

import asyncio

from gateway.core.declarations import CommandGroup, Json, declare_operation
from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.fleet import visibility
from gateway.fleet.device_registry import DeviceRegistry
from gateway.fleet.person_registry import PersonRegistry
from gateway.fleet.visibility import VisibleOwnerIds
from gateway.tools.approvals import ApprovalQueue
from gateway.tools.door_pin import DoorPin
from gateway.tools.mcp.server_supervisor import McpServerGroup, list_server_statuses
from gateway.tools.permissions import Permissions, matches_tool
from gateway.tools.registry import ToolRegistry
from gateway.tools.skills.loader import SkillSet, load_skills
from gateway.tools.subprocess_tools.definition import load_subprocess_tools

APPROVAL_GROUP = CommandGroup("approval", "decide on high-risk calls")
DOOR_PIN_GROUP = CommandGroup("door-pin", "the PIN that opens a door from a shared device")


@declare_operation(
    "tools", "list the running hub's tools, with their risk", console=True, requires_daemon=True
)
async def list_tools(registry: ToolRegistry, permissions: Permissions, /) -> Json:
    return [
        {"name": name, "skill": tool.skill, "risk": permissions.get_risk(tool), "outside": tool.destination}
        for name, tool in registry.tools.items()
    ]


@declare_operation("approval list", "list the calls that wait for you", console=True, requires_daemon=True)
async def list_approvals(
    approvals: ApprovalQueue, devices: DeviceRegistry, /, *, visible_owners: VisibleOwnerIds = None
) -> Json:
    pending = await approvals.list_pending()
    if visible_owners is None:
        return pending
    return [_mask_request(request, devices, visible_owners) for request in pending]


@declare_operation("approval approve", "run one", console=True, requires_daemon=True)
async def approve_call(
    approvals: ApprovalQueue, devices: DeviceRegistry, /, id: str, *, visible_owners: VisibleOwnerIds = None
) -> Json:
    request = next((request for request in await approvals.list_pending() if request["id"] == id), None)
    masked = request and _mask_request(request, devices, visible_owners)
    if masked and masked["arguments"] is None:
        raise AdminError("This request is hidden. Show it before you approve it.")
    result = await approvals.resolve_request(id, approve=True)
    return {"status": result["status"]} if masked and masked["hidden"] else result


@declare_operation("approval deny", "refuse one", console=True, requires_daemon=True)
async def deny_call(approvals: ApprovalQueue, /, id: str) -> Json:
    return await approvals.resolve_request(id, approve=False)


@declare_operation(console=True, requires_daemon=True)
async def get_skill_status(skills: SkillSet, registry: ToolRegistry, paths: DataPaths, /) -> Json:
    """The skills that the daemon has loaded, and the errors in the files currently on disk."""
    on_disk, errors = await asyncio.to_thread(load_skills, paths)
    errors += (await asyncio.to_thread(load_subprocess_tools, paths))[1]
    new_names = [skill.name for skill in on_disk if not skills.get(skill.name)]
    errors += [f"The skill {name} is new. Restart the hub to use it." for name in new_names]
    rows, tools = [], registry.tools.values()
    for skill in skills:
        names = [tool.name for tool in tools if matches_tool(tool, skill.tools) or tool.skill == skill.name]
        row = {
            "name": skill.name,
            "description": skill.description,
            "example": next(iter(skill.examples), None),
            "tools": names,
            "ready": bool(names or not skill.tools),
            "local_only": skills.is_local_only(skill),
        }
        rows.append(row)
    return {"skills": rows, "problems": errors}


@declare_operation(console=True)
async def list_mcp_servers(
    paths: DataPaths,
    servers: McpServerGroup | None,
    people: PersonRegistry,
    /,
    visible_owners: VisibleOwnerIds = None,
) -> Json:
    rows = [status.to_json() for status in await list_server_statuses(paths, servers)]
    if visibility.is_everyone_visible(people, visible_owners):
        return rows
    # A server's stderr may quote any person's request.
    return [row | {"stderr": None, "hidden": bool(row["stderr"])} for row in rows]


@declare_operation(console=True)
async def set_door_pin(door_pin: DoorPin, /, pin: str) -> Json:
    await door_pin.set_pin(pin)
    return {"pin_set": True}


@declare_operation("door-pin clear", "let no shared device open a door", console=True, position=1)
async def clear_door_pin(door_pin: DoorPin, /) -> Json:
    await door_pin.clear_pin()
    return {"pin_set": False}


@declare_operation("door-pin show", "say whether one is set", console=True, position=2)
async def get_door_pin_status(door_pin: DoorPin, /) -> Json:
    return {"pin_set": await door_pin.is_set()}


def _mask_request(request: Json, devices: DeviceRegistry, visible_owners: VisibleOwnerIds) -> Json:
    """Empty arguments reveal nothing, so they are not masked."""
    owner_id = visibility.resolve_visible_owner(devices.people, request["person"])
    if device := devices.devices.get(request["device"]):
        request = request | {"device": device.name}
    content_keys = () if request["arguments"] == "{}" else ("arguments",)
    return visibility.mask_hidden_fields(request, visible_owners, owner_id, *content_keys)
