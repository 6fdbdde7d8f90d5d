"""Locates Ollama, Mosquitto and MicroPython on the PATH or in the cache."""

import os
import shutil
from pathlib import Path
from typing import Literal

from gateway.core.paths import DataPaths

ExecutableName = Literal["ollama", "mosquitto", "micropython"]

INSTALLED_MARKER = "installed"  # created in a prefix once its installation is complete


def get_prefix(paths: DataPaths, name: ExecutableName) -> Path:
    return paths.cache / "programs" / name


def find_executable(paths: DataPaths, name: ExecutableName) -> str | None:
    directories = [os.environ.get("PATH", "")]
    if (get_prefix(paths, name) / INSTALLED_MARKER).exists():
        directories += [str(get_prefix(paths, name) / directory) for directory in ("bin", "sbin")]
    return shutil.which(name, path=os.pathsep.join(directories))
