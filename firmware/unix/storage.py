"""Simulates the flash memory as a file that holds a LittleFS image.

CUT_AT=N kills the process halfway through the Nth write. CUT_AT=-1 prints each write.
"""

# MicroPython has no pathlib, and the image file stays open.
# ruff: noqa: PTH102, PTH109, PTH116, PTH123, PTH208, SIM115
import os

import ffi
import machine
import vfs

BLOCK_BYTES, TOTAL_BLOCKS = 4096, 512  # the file system partition of a 4 MiB board
BLOCK_COUNT, BLOCK_SIZE, ERASE = 4, 5, 6
SIGKILL, S_IFDIR = 9, 0x4000


class Flash:
    def __init__(self, path: str, mode: str) -> None:
        self._file = open(path, mode)
        self._write_count, self._cut_at = 0, int(os.getenv("CUT_AT") or 0)

    def readblocks(self, block: int, buffer: bytearray, offset: int = 0) -> None:
        self._file.seek(block * BLOCK_BYTES + offset)
        self._file.readinto(buffer)

    def writeblocks(self, block: int, data: bytes, offset: int = 0) -> None:
        self._write_count += 1
        if self._cut_at < 0:
            print("flash write", self._write_count)
        self._file.seek(block * BLOCK_BYTES + offset)
        if self._write_count == self._cut_at:
            self._file.write(data[: len(data) // 2])
            ffi.open("libc.so.6").func("i", "raise", "i")(SIGKILL)
        self._file.write(data)

    def ioctl(self, request: int, block: int) -> int:
        if request == ERASE:
            self.writeblocks(block, b"\xff" * BLOCK_BYTES)
        return {BLOCK_COUNT: TOTAL_BLOCKS, BLOCK_SIZE: BLOCK_BYTES}.get(request, 0)


def mount_flash(directory: str) -> None:
    """Mount `directory`/flash.img as the root. A new image is populated from `directory`/files."""
    os.chdir(directory)
    machine.host_directory, is_new = "/host" + os.getcwd(), "flash.img" not in os.listdir()
    flash = Flash("flash.img", "w+b" if is_new else "r+b")
    if is_new:
        vfs.VfsLfs2.mkfs(flash)
    vfs.umount("/")
    vfs.mount(vfs.VfsLfs2(flash), "/")
    vfs.mount(vfs.VfsPosix("/"), "/host")
    os.chdir("/")
    if is_new and "files" in os.listdir(machine.host_directory):
        _copy_tree(f"{machine.host_directory}/files", "")


def _copy_tree(source: str, target: str) -> None:
    for name in os.listdir(source):
        if os.stat(f"{source}/{name}")[0] & S_IFDIR:
            os.mkdir(f"{target}/{name}")
            _copy_tree(f"{source}/{name}", f"{target}/{name}")
        else:
            with open(f"{source}/{name}", "rb") as original, open(f"{target}/{name}", "wb") as copy:
                copy.write(original.read())
