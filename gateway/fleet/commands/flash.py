"""`hearth firmware flash`. This is the only way to install a public key on a wearable."""

import importlib.util
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import ValidationError

from gateway.core.declarations import Argument, declare_command
from gateway.core.errors import AdminError
from gateway.core.paths import write_private_file
from gateway.fleet.commands.firmware import parse_file
from gateway.fleet.updates import wearable_image
from gateway.fleet.updates.release import Release, parse_public_key
from gateway.fleet.updates.wearable_image import WearableSettings

ESP_MAGIC, ESP32_S3_CHIP_ID = 0xE9, 9  # bytes 0 and 12 of the image header
MAX_BOOT_POLLS = 10  # one per second: a new board formats its flash, and its USB port re-enumerates

# Keeps the Wi-Fi and pairing files. main.py is deleted first, so an interrupted flash boots to the REPL.
CLEAR_SCRIPT = """
import os
def clear(path):
    if os.stat(path)[0] & 0x4000:
        for name in os.listdir(path):
            clear(path + '/' + name)
        os.rmdir(path)
    else:
        os.remove(path)
for name in ('main.py', 'a', 'b', 'download'):
    if name in os.listdir('/'):
        clear('/' + name)
"""


@declare_command("firmware flash", "put the firmware on a wearable, over USB", position=1, has_json=False)
def flash_board(
    port: Annotated[str, Argument("such as /dev/ttyACM0")],
    *,
    micropython: Annotated[str, Argument("erase the board, and write this .bin first", metavar="FILE")] = "",
    key_file: Annotated[str, Argument("to check updates with", "--key", "FILE")] = "firmware.pub",
    settings_file: Annotated[str, Argument("pins and the like, in TOML", "--settings", "FILE")] = "",
    release_file: Annotated[
        str, Argument("default: the firmware that came with Hearth", "--release", "FILE")
    ] = "",
) -> None:
    settings = parse_file(settings_file, _parse_settings) if settings_file else WearableSettings()
    key = parse_file(key_file, parse_public_key)
    release = parse_file(release_file, Release.from_bytes) if release_file else None
    password = wearable_image.generate_password()
    files = wearable_image.build_board_files(settings, key, password, release)
    if Path(port).is_dir() and not micropython:
        if any(Path(port).iterdir()):
            raise AdminError(f"{port} is not empty. Specify a serial port or an empty directory.")
        _write_files(Path(port), files)
    else:
        _flash_over_usb(port, micropython, files)
    print(f"Flashed. To set it up, join its Wi-Fi network, hearth-XXXX, with the password {password}")
    print("and open http://192.168.4.1. Keep the password: it opens the set-up page again.")


def _parse_settings(data: bytes) -> WearableSettings:
    try:
        return WearableSettings.model_validate(tomllib.loads(data.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise AdminError("The file is not UTF-8 text.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise AdminError(f"The file is not valid TOML: {error}.") from None
    except ValidationError as error:
        detail = error.errors()[0]
        is_unknown_key = detail["type"] == "extra_forbidden"
        cause = "There is no such setting" if is_unknown_key else detail["msg"].removeprefix("Value error, ")
        raise AdminError(f"{'.'.join(map(str, detail['loc']))}: {cause}.") from None


def _check_micropython(image: bytes) -> None:
    """Check the bootloader header and the partition table's magic number, before anything is erased."""
    if image[0x8000:0x8002] != b"\xaa\x50" or (image[0], image[12]) != (ESP_MAGIC, ESP32_S3_CHIP_ID):
        raise AdminError("The file is not MicroPython's .bin for ESP32_GENERIC_S3.")


def _write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        write_private_file(directory / name, data)


def _flash_over_usb(port: str, micropython: str, files: Mapping[str, bytes]) -> None:
    for tool in ("mpremote", "esptool") if micropython else ("mpremote",):
        if not importlib.util.find_spec(tool):
            command = f"{sys.executable} -m pip install esptool mpremote"
            raise AdminError(f"Flashing requires {tool}. Run: {command}")
    if not Path(port).is_char_device():
        raise AdminError(f"{port} is not a serial port. Connect the board, and try /dev/ttyUSB* or ttyACM*.")
    if micropython:
        parse_file(micropython, _check_micropython)
        image = str(Path(micropython).absolute())
        _run_tool("esptool", "--chip", "esp32s3", "--port", port, "write-flash", "--erase-all", "0", image)
    connect = ("connect", f"port:{Path(port).absolute()}", "resume")
    probe = [sys.executable, "-m", "mpremote", *connect, "exec", "pass"]
    for _ in range(MAX_BOOT_POLLS if micropython else 0):
        time.sleep(1)
        if not subprocess.run(probe, capture_output=True).returncode:
            break
    with tempfile.TemporaryDirectory() as directory:
        _write_files(Path(directory), files)
        entries = sorted({name.partition("/")[0] for name in files} - {"main.py"})
        steps = ("exec", CLEAR_SCRIPT, "+", "cp", "-r", *entries, "main.py", ":", "+", "reset")
        _run_tool("mpremote", *connect, *steps, directory=directory)


def _run_tool(tool: str, *arguments: str, directory: str | None = None) -> None:
    if subprocess.run([sys.executable, "-m", tool, *arguments], cwd=directory).returncode:
        hint = "Hold BOOT as you plug it in" if tool == "esptool" else "A new board needs --micropython"
        raise AdminError(f"{tool} failed. {hint}, and check your access to the port (group dialout).")
