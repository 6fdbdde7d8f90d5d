"""Admin operations that create the console's one-time links."""

import asyncio
import io
import sys

import segno

from gateway.console.repository import LoginRepository
from gateway.core.declarations import Json, declare_operation
from gateway.core.paths import DataPaths
from gateway.core.settings import ServerSettings
from gateway.fleet.certificates import format_fingerprint, load_ca_certificate
from gateway.fleet.person_registry import PersonRegistry, normalize_name


def format_setup_instructions(links: Json) -> str:
    qr_code = io.StringIO()
    segno.make_qr(links["link"]).terminal(qr_code, compact=True)
    # The block characters are the light modules, so a light terminal theme would invert the code.
    light, reset = ("\033[97;40m", "\033[0m") if sys.stdout.isatty() else ("", "")
    lines = [
        "To set the console's password, scan this with a phone or open the link. It works once, for a day.",
        *(f"{light}{line}{reset}" for line in qr_code.getvalue().splitlines()),
        f"  {links['link']}",
    ]
    if links["direct"] != links["link"]:
        lines += ["", "In a browser that trusts the hub already:", f"  {links['direct']}"]
    if links["fingerprint"]:
        lines += ["", "The fingerprint of the hub's certificate:", f"  {links['fingerprint']}"]
    return "\n".join(lines)


def _build_link(server: ServerSettings, fragment: str, *, plain: bool = True) -> str:
    """Defaults to HTTP, since a new browser does not trust the CA. Browsers never send the fragment."""
    return f"{server.get_base_url(plain=plain)}/console/#{fragment}"


@declare_operation(
    "console",
    "print a one-time link that sets the console's password",
    format_result=format_setup_instructions,
)
async def create_console_link(logins: LoginRepository, server: ServerSettings, paths: DataPaths, /) -> Json:
    fragment = f"setup={await logins.create_link('setup')}"
    ca = await asyncio.to_thread(load_ca_certificate, paths) if paths.ca_file.exists() else None
    return {
        "link": _build_link(server, fragment),
        "direct": _build_link(server, fragment, plain=False),
        "fingerprint": ca and format_fingerprint(ca),
    }


@declare_operation(console=True)
async def create_console_invitation(
    logins: LoginRepository,
    people: PersonRegistry,
    server: ServerSettings,
    /,
    name: str,
    person: str | None = None,
) -> Json:
    """Create a link that enrolls the browser that opens it as a device."""
    person_id = people.get_person(person).id if person else None
    link = _build_link(server, f"join={await logins.create_link('join', normalize_name(name), person_id)}")
    matrix = (await asyncio.to_thread(segno.make_qr, link)).matrix
    return {"link": link, "qr": [list(row) for row in matrix]}
