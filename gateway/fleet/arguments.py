"""Argument types of the commands for devices and people. The CLI loads this, so it imports nothing slow."""

from typing import Annotated, Literal

from gateway.core.declarations import Argument, Json
from gateway.core.resources import LanguageCode

DEVICE_NAME = Argument("what it is called in `hearth device list`")

Role = Literal["owner", "member", "child", "guest"]
DeviceName = Annotated[str, DEVICE_NAME]
Room = Annotated[str | None, Argument("where it stands, for requests such as 'turn off the lights'")]
DevicePerson = Annotated[str | None, Argument("whose it is; a new name becomes a member")]
DeviceLanguage = LanguageCode | None
LocalOnly = Annotated[bool | None, Argument("never use the cloud")]


def get_language_notice(_: object, arguments: dict[str, Json], __: Json) -> str | None:
    """A `get_notice` for commands that take --language."""
    notice = "If that language is new to this hub, run `hearth setup` to get its models."
    return notice if "language" in arguments else None
