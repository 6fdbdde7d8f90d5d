"""Boots the firmware once on MicroPython's unix port: `micropython run.py DIRECTORY`."""

import sys

import network  # noqa: F401 (not importable after the flash is mounted)
import storage

storage.mount_flash(sys.argv[1])
sys.path[:] = ["", ".frozen"]
__import__("main")
