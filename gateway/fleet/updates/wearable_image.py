"""The wearable's settings, and packing of its firmware files into an image."""

import io
import json
import re
import secrets
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from pydantic import AfterValidator, BaseModel, Field, model_validator

from gateway.core.errors import AdminError
from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.fleet.updates.release import Label, Release

FIRMWARE_DIRECTORY = RESOURCE_DIRECTORY / "firmware"
DEFAULT_HARDWARE = "esp32s3-wearable"
PACKAGE, ENTRY_POINT = "wearable", "wearable/app.py"
MAX_FILES_BYTES = 512 << 10  # two slots and a download must fit a 2 MiB file system
_MEMBER_NAME_PATTERN = re.compile(r"(?=.{1,99}$)\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)  # fits a ustar header


def _validate_gpio(pin: int) -> int:
    if not (0 <= pin <= 18 or pin == 21 or 33 <= pin <= 48):
        raise ValueError("Use GPIO 0 to 18, 21, or 33 to 48. The others serve USB or flash, or do not exist")
    return pin


Pin = Annotated[int, AfterValidator(_validate_gpio)]


class Pins(BaseModel, frozen=True, extra="forbid", strict=True):
    mic_sck: Pin = 4
    mic_ws: Pin = 5
    mic_sd: Pin = 6
    amp_bclk: Pin = 15
    amp_lrc: Pin = 16
    amp_din: Pin = 7
    button: Pin = 17
    led: Pin = 18
    battery: Annotated[int, Field(ge=1, le=10)] | None = None  # ADC1 pins; Wi-Fi uses ADC2

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        names_by_pin: dict[int, str] = {}
        for name, pin in self:
            if names_by_pin.setdefault(pin, name) != name:
                raise ValueError(f"{names_by_pin[pin]} and {name} are both GPIO {pin}")
        return self


class WearableSettings(BaseModel, frozen=True, extra="forbid", strict=True):
    hardware: Label = DEFAULT_HARDWARE
    pins: Pins = Pins()
    gain: Annotated[int, Field(ge=0, le=4)] = 2  # `gain` and `volume` are in steps of 6 dB
    volume: Annotated[int, Field(ge=-4, le=0)] = 0
    battery_divider: Annotated[float, Field(ge=1.5, le=10)] = 2
    setup_port: Annotated[int, Field(ge=1, le=65_535)] = 80
    check_seconds: Annotated[float, Field(gt=0, le=86_400)] = 600
    # Lower values would roll back every update, or reset the board while it connects to Wi-Fi.
    trial_seconds: Annotated[float, Field(ge=60, le=3600)] = 120
    watchdog_seconds: Annotated[float, Field(ge=15, le=600)] = 30


def generate_password() -> str:
    """Return a 60-bit access point password without ambiguous characters. It protects the Wi-Fi password."""
    return "".join(secrets.choice("abcdefghijkmnpqrstuvwxyz23456789") for _ in range(12))


def build_board_files(
    settings: WearableSettings, key: RSAPublicKey, password: str, release: Release | None = None
) -> dict[str, bytes]:
    """Return all files of a newly flashed board. The default is the bundled firmware, as sequence 0."""
    version, sequence = "factory", 0
    if release:
        manifest = release.manifest
        if not release.is_signed_by(key):
            raise AdminError("The release is not signed by --key. Run `hearth firmware sign` on it.")
        if (manifest.kind, manifest.hardware) != ("files", settings.hardware):
            raise AdminError(f"The release is not Hearth's firmware for {settings.hardware}.")
        version, sequence = manifest.version, manifest.sequence
    files = unpack_image(release.image) if release else read_firmware_files(FIRMWARE_DIRECTORY)
    device = settings.model_dump() | {"key": f"{key.public_numbers().n:x}", "setup_password": password}
    slots = {
        "current": {"folder": "/a", "version": version, "sequence": sequence, "rollout": ""},
        "previous": None, "trial": None, "boots": 0, "strikes": 0, "floor": sequence, "failed": None,
    }  # fmt: skip
    return (
        {f"a/{name}": data for name, data in files.items()}
        | {"device.json": json.dumps(device).encode(), "slots.json": json.dumps(slots).encode()}
        | {name: (FIRMWARE_DIRECTORY / name).read_bytes() for name in ("slots.py", "main.py")}
    )


def read_firmware_files(directory: Path) -> dict[str, bytes]:
    """Read the updatable files of a directory with the layout of `firmware/`."""
    if not (directory / ENTRY_POINT).is_file():
        raise AdminError(f"{directory} is not a firmware directory: it has no {ENTRY_POINT}.")
    files, size = {}, 0
    for path in sorted((directory / PACKAGE).rglob("*")):
        name = path.relative_to(directory).as_posix()
        if path.is_file() and not re.search(r"/(\.|__pycache__/)|~$", name):
            size += path.stat().st_size
            _check_member(name, size)
            files[name] = path.read_bytes()
    return files


def pack_image(files: Mapping[str, bytes]) -> bytes:
    """Build a reproducible tar file, without timestamps or owners."""
    image = io.BytesIO()
    with tarfile.open(fileobj=image, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    _check_member(ENTRY_POINT, image.tell())
    return image.getvalue()


def unpack_image(image: bytes) -> dict[str, bytes]:
    files = {}
    try:
        with tarfile.open(fileobj=io.BytesIO(image), mode="r:") as archive:
            for member in archive:
                _check_member(member.name, len(image))
                files[member.name] = image[member.offset_data : member.offset_data + member.size]
    except tarfile.TarError:
        raise AdminError("The release's image is not a tar file.") from None
    return files


def _check_member(name: str, size: int) -> None:
    if not _MEMBER_NAME_PATTERN.fullmatch(name):
        raise AdminError(f"Rename {name!r}: a path has up to 99 letters, digits and . _ - /")
    if size > MAX_FILES_BYTES:
        raise AdminError(f"The firmware is larger than the limit of {MAX_FILES_BYTES >> 10} KiB.")
