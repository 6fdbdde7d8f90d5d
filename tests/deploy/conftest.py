import subprocess
import sys
import sysconfig

import pytest

from gateway.core.resources import RESOURCE_DIRECTORY


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", directory, RESOURCE_DIRECTORY],
        check=True,
    )
    return next(directory.glob("*.whl"))


@pytest.fixture
def installed_command(wheel, tmp_path):
    """The wheel's `hearth`, in a venv that shares these dependencies and cannot import the checkout."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv := tmp_path / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    subprocess.run([*pip, "install", "-q", "--no-deps", wheel], check=True)
    (next(venv.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return str(venv / "bin/hearth")
