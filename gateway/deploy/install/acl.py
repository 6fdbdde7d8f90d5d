"""POSIX ACLs that grant the service user access to restricted directories."""

import errno
import os
import stat
import struct
from collections.abc import Iterator
from pathlib import Path

from gateway.deploy.install.sandbox import is_hidden
from gateway.store.backup_archive import SUFFIX

READ, WRITE, EXECUTE = 4, 2, 1
ACCESS_ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
# The kernel's ACL format: a version, then (tag, permissions, id) entries in this tag order.
VERSION, ENTRY, NO_ID = struct.pack("<I", 2), struct.Struct("<HHI"), 0xFFFFFFFF
OWNER, USER, GROUP, MASK, OTHERS = 0x01, 0x02, 0x04, 0x10, 0x20
type Acl = dict[tuple[int, int], int]  # (tag, id) -> permissions

SYSTEM_DIRECTORIES = {"bin", "boot", "dev", "etc", "lib", "opt", "proc", "run", "sbin", "sys", "usr", "var"}
DATA_DIRECTORIES = ("/run/media", "/var/backups", "/var/home", "/var/mnt", "/var/tmp")


def is_grantable(path: Path) -> bool:
    """The daemon can edit its settings, so a path in them must not expose system directories or ~/.ssh."""
    path = path.resolve()
    is_data = any(str(parent) in DATA_DIRECTORIES for parent in path.parents)
    is_system = bool(SYSTEM_DIRECTORIES.intersection(path.parts[1:2])) and not is_data
    return len(path.parts) > 1 and not is_system and not any(part.startswith(".") for part in path.parts)


def is_grantable_for_backups(path: Path) -> bool:
    """Write access to a directory allows replacing its entries, so it may hold only backups."""
    return is_grantable(path) and all(entry.name.endswith((SUFFIX, "lost+found")) for entry in path.glob("*"))


def needs_read_grant(path: Path) -> bool:
    """Return whether any entry under `path`, or an ancestor, is inaccessible to other users."""
    return any(map(_is_restricted, _walk_entries(path))) or bool(_find_restricted_ancestors(path))


def grant_read(path: Path, uid: int) -> None:
    _grant_traversal(path, uid)
    for entry in filter(_is_restricted, _walk_entries(path)):
        _add_acl_entry(entry, uid, READ, inherit=True)


def grant_write(path: Path, uid: int, *, recursive: bool) -> None:
    """With `recursive`, existing entries become writable too."""
    _grant_traversal(path, uid)
    for entry in _walk_entries(path) if recursive else [path.resolve()]:
        _add_acl_entry(entry, uid, READ | WRITE, inherit=recursive)


def _grant_traversal(path: Path, uid: int) -> None:
    for ancestor in _find_restricted_ancestors(path):
        _add_acl_entry(ancestor, uid, 0, inherit=False)


def _find_restricted_ancestors(path: Path) -> list[Path]:
    """Return the ancestors that others cannot traverse. A bind mount in the sandbox bypasses them."""
    resolved = path.resolve()
    ancestors = [] if is_hidden(resolved) else filter(Path.exists, resolved.parents)
    return [directory for directory in ancestors if not directory.stat().st_mode & stat.S_IXOTH]


def _walk_entries(path: Path) -> Iterator[Path]:
    """Skip symlinks and dotfiles, as the document indexer does."""
    if (resolved := path.resolve()).exists():
        yield resolved
    for parent, directories, files in os.walk(resolved):
        directories[:] = [name for name in directories if not name.startswith(".")]
        children = (Path(parent, name) for name in (*directories, *files) if not name.startswith("."))
        yield from (path for path in children if not path.is_symlink() and (path.is_dir() or path.is_file()))


def _is_restricted(path: Path) -> bool:
    required = READ | EXECUTE if path.is_dir() else READ
    return path.stat().st_mode & required != required


def _add_acl_entry(path: Path, uid: int, permissions: int, *, inherit: bool) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        status = os.fstat(descriptor)
        if status.st_uid == uid:
            return
        is_directory = stat.S_ISDIR(status.st_mode)
        permissions |= EXECUTE if is_directory or status.st_mode & stat.S_IXUSR else 0
        for name in (ACCESS_ACL, DEFAULT_ACL) if is_directory and inherit else (ACCESS_ACL,):
            entries = _read_acl(descriptor, name, status.st_mode)
            updated = _merge_user_entry(entries, uid, permissions)
            if name == DEFAULT_ACL and permissions & WRITE:  # the owner keeps access to new files
                updated = _merge_user_entry(updated, status.st_uid, permissions)
            if updated != entries:
                packed = b"".join(ENTRY.pack(tag, updated[tag, id_], id_) for tag, id_ in sorted(updated))
                os.setxattr(descriptor, name, VERSION + packed)
    finally:
        os.close(descriptor)


def _read_acl(descriptor: int, name: str, mode: int) -> Acl:
    try:
        packed = os.getxattr(descriptor, name)[len(VERSION) :]
    except OSError as error:
        if error.errno != errno.ENODATA:
            raise
        return {(OWNER, NO_ID): mode >> 6 & 7, (GROUP, NO_ID): mode >> 3 & 7, (OTHERS, NO_ID): mode & 7}
    return {(tag, qualifier): allowed for tag, allowed, qualifier in ENTRY.iter_unpack(packed)}


def _merge_user_entry(entries: Acl, uid: int, permissions: int) -> Acl:
    mask = entries.get((MASK, NO_ID), entries[GROUP, NO_ID])
    # Widening the mask would widen the other entries, so apply the old mask to them first.
    masked = {key: bits if key[0] in (OWNER, OTHERS) else bits & mask for key, bits in entries.items()}
    return masked | {(USER, uid): masked.get((USER, uid), 0) | permissions, (MASK, NO_ID): mask | permissions}
