"""Keeps decrypted content out of swap, and reports where that is not guaranteed.

The unit's MemorySwapMax=0 needs the memory cgroup controller, which Raspberry Pi OS disables at boot. The
fallback, mlockall(2), covers the daemon only: child processes do not inherit memory locks.
"""

import ctypes
import logging
import os
import re
import resource
from dataclasses import dataclass
from pathlib import Path

MCL_CURRENT, MCL_FUTURE, MCL_ONFAULT = 1, 2, 4
ROOT = Path("/")
_SWAPOFF_HINT = "`sudo swapoff -a` disables swap until the next boot."

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class SwapExposure:
    description: str
    remediation: str


def lock_memory(root: Path = ROOT) -> None:
    """Lock even if no swap is active, since it can be activated later in the boot."""
    # Under a finite limit, MCL_FUTURE would make allocations fail once the limit is reached.
    is_unlimited = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] == resource.RLIM_INFINITY
    if not is_unlimited or _is_cgroup_swap_disabled(root):
        return
    # MCL_ONFAULT: untouched thread stacks and library pages do not become resident.
    if ctypes.CDLL(None, use_errno=True).mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT):
        log.warning("mlockall failed, so memory can be swapped: %s", os.strerror(ctypes.get_errno()))


def find_swap_exposure(*, is_service: bool, is_daemon: bool, root: Path = ROOT) -> SwapExposure | None:
    """With `is_daemon`, this process is inspected. Otherwise the result is what the unit will achieve."""
    if not (devices := ", ".join(find_persistent_swap(root))):
        return None
    has_controller = "memory" in _read_text(root / "sys/fs/cgroup/cgroup.controllers").split()
    if _is_cgroup_swap_disabled(root) if is_daemon else is_service and has_controller:
        return None
    is_locked = _is_memory_locked(root) if is_daemon else is_service
    exposed = (
        "The hub locks its own memory, but prompts in Ollama, audio in Mosquitto and the data of tool servers"
        if is_locked
        else "Audio and decrypted content in the hub's memory"
    )
    steps = []
    if not is_service or (has_controller and is_daemon) or not is_locked:
        steps.append("Run `hearth install`, whose systemd unit keeps the hub out of swap.")
    if not has_controller:
        steps.append(_describe_controller_remediation(root))
    return SwapExposure(f"{exposed} can be written to swap on {devices}.", " ".join([*steps, _SWAPOFF_HINT]))


def find_persistent_swap(root: Path = ROOT) -> list[str]:
    """Return the active swap devices that reach a disk. zram does only with a writeback device (rpi-swap)."""
    devices = []
    for line in _read_text(root / "proc/swaps").splitlines()[1:]:
        path = line.split()[0]
        attributes = root / "sys/block" / path.removeprefix("/dev/").lstrip("/")
        if re.fullmatch(r"/dev/zram\d+", path):
            if (backing_device := _read_text(attributes / "backing_dev")) not in ("", "none"):
                devices.append(f"{path} (with writeback to {backing_device})")
        elif not _read_text(attributes / "dm/uuid").startswith("CRYPT-"):
            devices.append(path)
    return devices


def _describe_controller_remediation(root: Path) -> str:
    if "cgroup_disable=memory" not in _read_text(root / "proc/cmdline"):
        return "MemorySwapMax=0 has no effect: boot with cgroup v2 and its memory controller."
    return (
        "The kernel was booted with cgroup_disable=memory, so MemorySwapMax=0 has no effect. On Raspberry Pi "
        "OS, append cgroup_enable=memory to the line in /boot/firmware/cmdline.txt, and reboot."
    )


def _is_cgroup_swap_disabled(root: Path) -> bool:
    """A limit on any ancestor cgroup applies too."""
    if not (match := re.search(r"^0::/(.*)$", _read_text(root / "proc/self/cgroup"), re.MULTILINE)):
        return False
    groups = (Path(match[1]), *Path(match[1]).parents)
    return any(_read_text(root / "sys/fs/cgroup" / group / "memory.swap.max") == "0" for group in groups)


def _is_memory_locked(root: Path) -> bool:
    """VmLck > 0 is not sufficient, because SQLCipher locks a few pages."""
    sizes = dict(re.findall(r"^(VmLck|VmSize):\s+(\d+)", _read_text(root / "proc/self/status"), re.MULTILINE))
    return int(sizes.get("VmLck", 0)) * 2 > int(sizes.get("VmSize", 0))


def _read_text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
