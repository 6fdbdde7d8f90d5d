"""Paths of the persistent state, and file system helpers."""

# MicroPython has no pathlib.
# ruff: noqa: PTH102, PTH106, PTH107, PTH116, PTH123, PTH208
import os

SETUP_PATH = "/setup.json"  # the provisioning form's values
HUB_PATH = "/hub.json"  # the pairing credentials; an empty object when unpaired
DOWNLOAD_DIRECTORY = "/download"
S_IFDIR = 0x4000


def create_file(path: str, mode: str):
    """Open `path`, creating its parent directories."""
    index = 0
    while (index := path.find("/", index + 1)) > 0:
        if get_size(path[:index]) is None:
            os.mkdir(path[:index])
    return open(path, mode)


def get_size(path: str) -> int | None:
    try:
        return os.stat(path)[6]
    except OSError:
        return None


def remove_tree(path: str) -> None:
    if get_size(path) is None:
        return
    if os.stat(path)[0] & S_IFDIR:
        for name in os.listdir(path):
            remove_tree(f"{path}/{name}")
        os.rmdir(path)
    else:
        os.remove(path)
