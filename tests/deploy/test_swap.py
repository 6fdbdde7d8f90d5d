"""Swap detection on fake /proc and /sys trees, and the memory lock in a real process."""

import subprocess
import sys

import pytest

from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.deploy.swap import find_swap_exposure
from tests.support.daemon_process import call_operation

HEADER = "Filename Type Size Used Priority\n"
RASPBERRY_PI = {
    "proc/swaps": f"{HEADER}/dev/zram0 partition 2097148 0 100\n",
    "proc/cmdline": "reboot=w cgroup_disable=memory console=tty1",
    "proc/self/cgroup": "0::/system.slice/hearth.service\n",
    "proc/self/status": "VmSize:\t 900000 kB\nVmLck:\t 899000 kB\n",
    "sys/block/zram0/backing_dev": "/dev/loop0\n",
    "sys/fs/cgroup/cgroup.controllers": "cpuset cpu io pids\n",
}
WITH_CONTROLLER = {"sys/fs/cgroup/cgroup.controllers": "cpu memory pids"}
LOCKING_SCRIPT = """
import mmap, re, resource, sys
from pathlib import Path
from gateway.deploy import swap
resource.getrlimit = lambda _: (int(sys.argv[2]),) * 2
swap.lock_memory(Path(sys.argv[1]))
buffer = mmap.mmap(-1, 256 << 20, mmap.MAP_PRIVATE)
print(*re.findall(r"(?:VmLck|VmRSS):\\s+(\\d+)", Path("/proc/self/status").read_text()))
"""


@pytest.fixture
def get_report(tmp_path):
    def get_report(files, *, is_service=True, is_daemon=True):
        for name, text in (RASPBERRY_PI | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        exposure = find_swap_exposure(is_service=is_service, is_daemon=is_daemon, root=tmp_path)
        return exposure and f"{exposure.description} {exposure.remediation}"

    return get_report


@pytest.mark.unit
@pytest.mark.parametrize("is_daemon", [True, False])
def test_raspberry_pi_report_names_child_processes_and_the_kernel_parameter(get_report, is_daemon):
    report = get_report({}, is_daemon=is_daemon)
    for expected in ("locks its own memory", "Ollama", "/dev/loop0", "cgroup_enable=memory", "swapoff"):
        assert expected in report
    assert "hearth install" not in report


@pytest.mark.unit
@pytest.mark.parametrize(
    "files",
    [
        {"proc/swaps": HEADER},
        {"sys/block/zram0/backing_dev": "none\n"},
        {"proc/swaps": f"{HEADER}/dev/dm-1 partition 1 0 -2", "sys/block/dm-1/dm/uuid": "CRYPT-PLAIN-swap"},
        WITH_CONTROLLER | {"sys/fs/cgroup/system.slice/hearth.service/memory.swap.max": "0\n"},
    ],
    ids=["no swap", "zram only", "encrypted", "cgroup limit"],
)
def test_protected_or_absent_swap_is_not_reported(get_report, files):
    assert get_report(files) is None


@pytest.mark.unit
def test_unlocked_daemon_outside_the_unit_is_reported(get_report):
    files = WITH_CONTROLLER | {
        "proc/swaps": f"{HEADER}/var/swap file 524284 0 -2\n",
        "proc/self/status": "VmSize:\t 900000 kB\nVmLck:\t 64 kB\n",
    }
    report = get_report(files, is_service=False)
    assert "decrypted content" in report and "/var/swap" in report and "hearth install" in report
    assert get_report(files, is_daemon=False) is None


@pytest.mark.system
def test_memory_is_locked_on_fault_and_only_without_a_limit(tmp_path):
    def measure_mib(limit):
        command = [sys.executable, "-c", LOCKING_SCRIPT, tmp_path, str(limit)]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
        if "mlockall failed" in result.stderr:
            pytest.skip("mlockall needs CAP_IPC_LOCK or an unlimited RLIMIT_MEMLOCK")
        return [int(size) >> 10 for size in result.stdout.split()]

    assert "\nLimitMEMLOCK=infinity\n" in (RESOURCE_DIRECTORY / "systemd/hearth.service").read_text()
    assert measure_mib(8 << 20)[0] == 0
    locked_mib, resident_mib = measure_mib(-1)
    assert locked_mib > 256 > resident_mib


@pytest.mark.integration
def test_doctor_reports_swap(hub):
    assert [result for result in call_operation(hub, "run_checks") if result["part"] == "swap"]
