"""Host information that the satellite reports to the hub."""

import platform
from contextlib import suppress
from pathlib import Path

from hearth_satellite import __version__

POWER_SUPPLY_DIRECTORY = Path("/sys/class/power_supply")
MAX_NAME_CHARS = 64


def get_build_info() -> dict[str, str]:
    return {"firmware": __version__, "hardware": f"linux-{platform.machine()}"}


def get_device_info() -> dict[str, str]:
    return get_build_info() | {"name": platform.node()[:MAX_NAME_CHARS]}


def read_battery_percent(directory: Path = POWER_SUPPLY_DIRECTORY) -> int | None:
    """Return the system battery's charge. Peripherals' batteries (scope "Device") are skipped."""
    for supply in sorted(directory.glob("*")):
        with suppress(OSError, ValueError):
            scope = supply / "scope"
            is_peripheral = scope.exists() and scope.read_text().strip() == "Device"
            if (supply / "type").read_text().strip() == "Battery" and not is_peripheral:
                return max(0, min(100, int((supply / "capacity").read_text())))
    return None
