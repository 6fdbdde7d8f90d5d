"""Admin operations for pairing."""

import io
import math
from typing import Annotated

import segno
from annotated_types import Interval

from gateway.core import lan
from gateway.core.declarations import Argument, Json, declare_operation
from gateway.core.settings import ServerSettings
from gateway.core.terminal import format_record
from gateway.fleet import arguments
from gateway.fleet.device_registry import DeviceRegistry, Enrollment
from gateway.fleet.pairing import PairingWindow
from gateway.fleet.pairing_codes import DEFAULT_WINDOW_SECONDS, MAX_WINDOW_SECONDS, get_hub_id
from gateway.fleet.person_registry import PersonRegistry

WindowSeconds = Annotated[int, Interval(ge=1, le=MAX_WINDOW_SECONDS), Argument("how long it lasts (300)")]


def _get_hub_address(server: ServerSettings) -> str:
    return f"{lan.get_local_address(server.host)}:{server.port}"


def _format_invitation(invitation: Json) -> str:
    qr_code = io.StringIO()
    segno.make_qr(invitation["link"]).terminal(qr_code, compact=True)
    return qr_code.getvalue() + format_record({key: invitation[key] for key in ("code", "link", "seconds")})


@declare_operation("pair open", "let devices ask to join", console=True, requires_daemon=True)
async def open_pairing(
    window: PairingWindow, server: ServerSettings, /, *, seconds: WindowSeconds = DEFAULT_WINDOW_SECONDS
) -> Json:
    window.open(seconds)
    return await get_pairing_status(window, server)


@declare_operation(
    "pair close", "end the window, its codes and its invitations", console=True, requires_daemon=True
)
async def close_pairing(window: PairingWindow, server: ServerSettings, /) -> Json:
    window.close()
    return await get_pairing_status(window, server)


@declare_operation("pair status", "show whether pairing is open", console=True, requires_daemon=True)
async def get_pairing_status(window: PairingWindow, server: ServerSettings, /) -> Json:
    return {
        "open": bool(window.seconds_left),
        "seconds": math.ceil(window.seconds_left),
        "attempts": window.attempts_left,
        "waiting": len(window.pending_requests),
        "address": _get_hub_address(server),
        "hub": get_hub_id(window.fingerprint),
    }


@declare_operation("pair list", "list the devices that are waiting", console=True, requires_daemon=True)
async def list_pairing_requests(window: PairingWindow, /) -> Json:
    return [request.to_json() for request in window.pending_requests]


@declare_operation(
    "pair confirm",
    "admit the device that gives a code",
    get_notice=arguments.get_language_notice,
    console=True,
    requires_daemon=True,
)
async def confirm_pairing(
    window: PairingWindow,
    devices: DeviceRegistry,
    /,
    code: Annotated[str, Argument("the six digits that the device shows, speaks or blinks")],
    name: arguments.DeviceName,
    *,
    room: arguments.Room = None,
    person: arguments.DevicePerson = None,
    language: arguments.DeviceLanguage = None,
    local_only: arguments.LocalOnly = None,
) -> Json:
    """Return the new device, with the user's next step in `next`."""
    enrollment = Enrollment(name, person, room, language, bool(local_only)).normalize_names()
    grant = await window.confirm_code(code, enrollment)
    next_step = "The code matches. Now confirm on the device." if grant.key else "The device is ready."
    return devices.describe_device(grant.device) | {"next": next_step}


@declare_operation(
    "pair invite",
    "make a code and a QR code that admit one device",
    format_result=_format_invitation,
    console=True,
    requires_daemon=True,
)
async def create_pairing_invitation(
    window: PairingWindow,
    people: PersonRegistry,
    server: ServerSettings,
    /,
    name: arguments.DeviceName,
    *,
    room: arguments.Room = None,
    person: arguments.DevicePerson = None,
    language: arguments.DeviceLanguage = None,
    local_only: arguments.LocalOnly = None,
    seconds: WindowSeconds = DEFAULT_WINDOW_SECONDS,
) -> Json:
    """`qr` is an SVG QR code of `link`."""
    enrollment = Enrollment(name, person, room, language, bool(local_only)).normalize_names()
    if enrollment.person is not None:  # create the person now, so that the invitation can store an id
        await people.get_or_add_person(enrollment.person)
    code = window.create_invitation(enrollment, seconds)
    link, svg = f"hearth://{_get_hub_address(server)}/{code}", io.BytesIO()
    segno.make_qr(link).save(svg, kind="svg", scale=6, light="white", xmldecl=False)
    return {"code": code, "link": link, "seconds": seconds, "qr": svg.getvalue().decode()}
