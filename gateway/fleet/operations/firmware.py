"""Admin operations on firmware keys, releases and rollouts. `file` arguments are base64."""

import base64
from typing import Annotated

from annotated_types import Interval

from gateway.core.declarations import Argument, CommandGroup, FileContent, Json, declare_operation
from gateway.core.errors import AdminError
from gateway.core.terminal import format_table
from gateway.fleet.device_registry import DeviceRegistry
from gateway.fleet.updates.release_repository import ReleaseRepository
from gateway.fleet.updates.rollouts import RolloutManager

FIRMWARE_GROUP = CommandGroup("firmware", "build, sign and roll out updates, and flash a wearable")
CONFIRM_TIMEOUT_SECONDS = 900  # from the offer; covers the download, a wait for idle, and the trial boot
MAX_CONFIRM_TIMEOUT_SECONDS = 86_400

HardwareClass = Annotated[str | None, Argument(metavar="CLASS")]
ConfirmTimeout = Annotated[
    float,
    Interval(gt=0, le=MAX_CONFIRM_TIMEOUT_SECONDS),
    Argument("for each device to confirm (900)", "--patience", "SECONDS"),
]


def _decode_base64(file: str) -> bytes:
    try:
        return base64.b64decode(file)
    except ValueError:
        raise AdminError("file: not valid base64.") from None


def _format_status(status: Json) -> str:
    releases = [release | {"sha256": release["sha256"][:12]} for release in status["releases"]]
    tables = {"Releases": releases, "Rollouts": status["rollouts"], "Devices": status["devices"]}
    sections = [f"Trusted keys: {', '.join(status['keys']) or 'none'}"]
    for title, rows in tables.items():
        sections.append(f"{title}:\n{format_table(rows)}" if rows else f"{title}: none")
    return "\n\n".join(sections)


@declare_operation(console=True)
async def trust_firmware_key(releases: ReleaseRepository, /, file: str) -> Json:
    return {"key": await releases.trust_key(_decode_base64(file))}


@declare_operation(
    "firmware distrust",
    "drop a key, and the releases that it signed",
    console=True,
    format_result=_format_status,
)
async def distrust_firmware_key(
    rollouts: RolloutManager, /, key: Annotated[str, Argument("its fingerprint")]
) -> Json:
    await rollouts.distrust_key(key)
    return await rollouts.describe_status()


@declare_operation("firmware publish", "give the hub a signed release", console=True)
async def publish_firmware(releases: ReleaseRepository, /, file: FileContent) -> Json:
    return (await releases.publish_release(_decode_base64(file))).to_json()


@declare_operation(
    "firmware rollout", "update one device, and then the others", console=True, format_result=_format_status
)
async def start_rollout(
    rollouts: RolloutManager,
    releases: ReleaseRepository,
    devices: DeviceRegistry,
    /,
    version: Annotated[str | None, Argument("default: the newest")] = None,
    *,
    canary: Annotated[str | None, Argument("default: whichever checks in first", "--first", "DEVICE")] = None,
    timeout_seconds: ConfirmTimeout = CONFIRM_TIMEOUT_SECONDS,
    hardware: HardwareClass = None,
) -> Json:
    """Roll out the newest release that matches `version` and `hardware`."""
    matches = [
        manifest
        for manifest in await releases.list_manifests()
        if version in (None, manifest.version) and hardware in (None, manifest.hardware)
    ]
    if not matches:
        raise AdminError("No such release is published. See `hearth firmware status`.")
    if len(classes := sorted({manifest.hardware for manifest in matches})) > 1:
        raise AdminError(f"Several hardware classes match. Select one with --hardware: {', '.join(classes)}.")
    await rollouts.start_rollout(matches[0], canary and devices.get_device(canary).id, timeout_seconds)
    return await rollouts.describe_status()


@declare_operation(
    "firmware halt", "offer the update to no more devices", console=True, format_result=_format_status
)
async def halt_rollout(rollouts: RolloutManager, /, *, hardware: HardwareClass = None) -> Json:
    await rollouts.halt_rollouts(hardware)
    return await rollouts.describe_status()


@declare_operation(
    "firmware status", "show keys, releases, rollouts and devices", console=True, format_result=_format_status
)
async def get_firmware_status(rollouts: RolloutManager, /) -> Json:
    return await rollouts.describe_status()
