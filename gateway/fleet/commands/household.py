"""Commands that prompt: `hearth pair` and `hearth person remove`."""

import time
from contextlib import suppress
from typing import Annotated

from gateway.core.declarations import AdminClient, Argument, AssumeYes, declare_command
from gateway.core.errors import AdminError
from gateway.core.terminal import confirm_deletion, print_result
from gateway.fleet.person_registry import normalize_name

POLL_INTERVAL_SECONDS = 0.5


@declare_command(
    "pair", "pair a new device", has_json=False, subcommand_help="leave it out to be led through the steps"
)
def pair_interactively(client: AdminClient, /) -> None:
    was_open = client.call_operation("get_pairing_status")["open"]
    window = client.call_operation("open_pairing")
    print(f"Pairing is open for {window['seconds']} s at {window['address']}. Start pairing on the device.")
    try:
        while not _require_open_window(client)["waiting"]:
            time.sleep(POLL_INTERVAL_SECONDS)
        print("A device is waiting.")
        code = input("The code that it gives: ")
        fields = {
            "name": _prompt_name("A name for it: "),
            "room": _prompt_name("Its room (Enter for none): ", optional=True),
            "person": _prompt_name("Whose it is (Enter for shared): ", optional=True),
        }
        while True:
            try:
                device = client.call_operation("confirm_pairing", code=code, **fields)
                break
            except AdminError as error:
                print(error)
                _require_open_window(client)
                code = input("The code again: ")
        print(device["next"])
    except EOFError:
        hint = "In a script, use `hearth pair open` and `confirm`."
        raise AdminError(f"Unexpected end of input. {hint}") from None
    finally:
        if not was_open:
            with suppress(AdminError):
                client.call_operation("close_pairing")


def _prompt_name(prompt: str, *, optional: bool = False) -> str | None:
    while (text := input(prompt).strip()) or not optional:
        try:
            return normalize_name(text)
        except AdminError as error:
            print(error)
    return None


def _require_open_window(client: AdminClient) -> dict[str, int]:
    status: dict[str, int] = client.call_operation("get_pairing_status")
    if not status["open"]:
        raise AdminError("Pairing has closed, and no device was added.")
    if not status["attempts"] and not status["waiting"]:
        raise AdminError("Other hosts have exhausted the pairing window's attempts. Try again.")
    return status


@declare_command("person remove", "remove a person and delete their data")
def remove_person(
    client: AdminClient,
    /,
    name: Annotated[str, Argument("or their id")],
    *,
    yes: AssumeYes = False,
    as_json: bool = False,
) -> None:
    if not yes:
        person = client.call_operation("remove_person", name=name, dry_run=True)["removed"]
        confirm_deletion(
            yes,
            f"This revokes {person}'s devices, and deletes their memories, conversations, lists, reminders,"
            " calendar and pictures, for good.",
        )
    print_result(client.call_operation("remove_person", name=name), as_json)
