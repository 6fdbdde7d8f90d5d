"""Admin operations on devices of any transport."""

from typing import Annotated

from gateway.core.declarations import Argument, CommandGroup, Json, declare_operation, drop_none_values
from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.core.settings import ServerSettings
from gateway.core.terminal import format_table
from gateway.fleet import arguments
from gateway.fleet.device_registry import Device, DeviceRegistry, Enrollment, generate_secret
from gateway.fleet.person_registry import PersonRegistry, normalize_name

DEVICE_GROUP = CommandGroup("device", "add, list, change and revoke devices")
# These fit a terminal. --json has all fields.
TABLE_COLUMNS = ("id", "name", "person", "room", "online", "seen", "battery", "version")

NameOrId = Annotated[str, Argument("or its id")]


def _describe_credentials(server: ServerSettings, device: Device) -> dict[str, Json]:
    url = f"{server.get_base_url(plain=device.plain)}/d/{device.token}/v1"
    return {"id": device.id, "token": device.token, "url": url}


def _get_enrollment_notice(paths: DataPaths, values: dict[str, Json], result: Json) -> str:
    uses_tls = result["url"].startswith("https")
    tls_notice = f"Have the device trust {paths.ca_file}, or add it with --plain." if uses_tls else None
    return "\n".join(filter(None, [tls_notice, arguments.get_language_notice(paths, values, result)]))


def _format_devices(devices: Json) -> str:
    return format_table([{key: device[key] for key in TABLE_COLUMNS} for device in devices])


@declare_operation()
async def list_languages(devices: DeviceRegistry, /) -> Json:
    return devices.languages


@declare_operation("device add", "give a device its token", console=True, get_notice=_get_enrollment_notice)
async def add_device(
    devices: DeviceRegistry,
    server: ServerSettings,
    /,
    name: arguments.DeviceName,
    *,
    room: arguments.Room = None,
    person: arguments.DevicePerson = None,
    language: arguments.DeviceLanguage = None,
    local_only: arguments.LocalOnly = None,
    plain: Annotated[bool, Argument("let it use HTTP without TLS")] = False,
) -> Json:
    enrollment = Enrollment(name, person, room, language, bool(local_only), plain)
    return _describe_credentials(server, await devices.enroll_device(enrollment))


@declare_operation(
    "device list",
    "list the devices, with presence, battery and version",
    console=True,
    format_result=_format_devices,
)
async def list_devices(devices: DeviceRegistry, /) -> Json:
    return [devices.describe_device(device) for device in devices.active_devices]


@declare_operation("device set", "change a device", console=True, get_notice=arguments.get_language_notice)
async def update_device(
    devices: DeviceRegistry,
    people: PersonRegistry,
    /,
    name: arguments.DeviceName,
    *,
    room: arguments.Room = None,
    person: arguments.DevicePerson = None,
    language: arguments.DeviceLanguage = None,
    local_only: arguments.LocalOnly = None,
    shared: Annotated[bool, Argument("let it belong to nobody")] = False,
) -> Json:
    """An empty `room` clears the room."""
    if shared and person is not None:
        raise AdminError("`--person` and `--shared` are mutually exclusive.")
    device, changes = devices.get_device(name), drop_none_values(language=language, local_only=local_only)
    if room is not None:
        changes["room"] = normalize_name(room) if room else None
    if shared or person is not None:
        changes["person"] = None if person is None else (await people.get_or_add_person(person)).id
    return devices.describe_device(await devices.update_device(device.id, **changes))


@declare_operation("device rename", "give a device another name", console=True)
async def rename_device(devices: DeviceRegistry, /, name: NameOrId, new_name: str) -> Json:
    return devices.describe_device(await devices.update_device(name, name=normalize_name(new_name)))


@declare_operation("device rotate", "replace a device's token at once", console=True)
async def rotate_device_token(devices: DeviceRegistry, server: ServerSettings, /, name: NameOrId) -> Json:
    """Invalidate the token immediately. The new one is returned only if the device cannot fetch it."""
    if devices.get_device(name).revoked:
        raise AdminError(f"Device {name} is revoked. Pair it or add it again.")
    device = await devices.update_device(name, token=generate_secret())
    if devices.has_key(device):
        return {"id": device.id, "next": "The device fetches its new token by itself."}
    next_step = "If you gave the device its token by hand, give it this one."
    return _describe_credentials(server, device) | {"next": next_step}


@declare_operation("device revoke", "end a device's access at once", console=True)
async def revoke_device(devices: DeviceRegistry, /, name: NameOrId) -> Json:
    return devices.describe_device(await devices.update_device(name, revoked=True))
