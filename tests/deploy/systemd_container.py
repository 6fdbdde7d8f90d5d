"""A container that boots systemd in private namespaces."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.deploy import firewall
from tests.support import external_processes
from tests.support.daemon_process import CACHE_DIRECTORY, wait_until

BOOT_SCRIPT = Path(__file__).with_name("boot")


def require_nft():
    return external_processes.require_or_skip(firewall.find_nft(), "nftables")


@dataclass(frozen=True)
class SystemdContainer:
    network: str
    init_pid: int

    def run(self, script, *, check=True, input=""):
        """Run `script` as the container's root."""
        enter = ["nsenter", "--target", str(self.init_pid), "--all", "--root", "--wd"]
        clean_env = [
            "env",
            "-i",
            "HOME=/root",
            "LANG=C.UTF-8",
            "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        ]
        command = [*enter, *clean_env, "bash", "-ec", script]
        result = subprocess.run(command, input=input, capture_output=True, text=True, timeout=600)
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def get_output(self, script):
        return self.run(script).stdout.strip()

    def get_host_path(self, path):
        return Path(f"/proc/{self.init_pid}/root", path.lstrip("/"))

    def get_unit_property(self, name, unit="hearth"):
        return self.get_output(f"systemctl show --value --property {name} {unit}")


@contextmanager
def boot_container(directory):
    """The root file system is an overlay of the host's, so changes are discarded."""
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    cgroup_root = next(
        (mount[1] for mount in mounts if mount[2] == "cgroup2" and os.access(mount[1], os.W_OK)), None
    )
    is_supported = (
        cgroup_root and "overlay" in Path("/proc/filesystems").read_text() and shutil.which("systemctl")
    )
    external_processes.require_or_skip(
        is_supported and os.geteuid() == 0, "root, systemd, cgroup v2 and overlayfs"
    )
    require_nft()
    current_cgroup = Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()
    cgroup = Path(cgroup_root, current_cgroup, f"hearth-machine-{os.getpid()}")
    with external_processes.create_namespace("machine") as network:
        cgroup.mkdir()
        command = [
            BOOT_SCRIPT,
            network,
            cgroup,
            directory,
            RESOURCE_DIRECTORY,
            sys.prefix,
            sys.base_prefix,
            CACHE_DIRECTORY,
        ]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        try:
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
            container = SystemdContainer(network, wait_until(lambda: _find_systemd_pid(process, children)))
            wait_until(
                lambda: container.run("systemctl is-active multi-user.target", check=False).returncode == 0,
                120,
            )
            yield container
        finally:
            process.kill()  # this ends the container's PID 1, and so all its processes
            process.wait()
            wait_until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
            for child, _, _ in os.walk(cgroup, topdown=False):
                Path(child).rmdir()


def _find_systemd_pid(process, children):
    assert process.poll() is None, "the machine did not boot"
    pids = map(int, children.read_text().split())
    return next(
        (pid for pid in pids if Path(f"/proc/{pid}/root/run/systemd/system").exists() and _is_init(pid)), None
    )


def _is_init(pid):
    return Path(f"/proc/{pid}/comm").read_text() == "systemd\n"
