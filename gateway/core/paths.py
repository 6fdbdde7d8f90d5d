"""The data and cache directories, and file operations that respect their ownership."""

import atexit
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

# The paths of the service that `hearth install` sets up.
SERVICE_DATA_DIRECTORY, SERVICE_CACHE_DIRECTORY = Path("/var/lib/hearth"), Path("/var/cache/hearth")
SERVICE_KEY_FILE = Path("/etc/hearth/store.key")  # owned by root; systemd passes it as a credential
SERVICE_STATE_FILE = Path("/etc/hearth/installed.json")
SERVICE_PREFIX = Path("/usr/local/lib/hearth")


@dataclass(frozen=True)
class DataPaths:
    root: Path
    cache: Path

    @classmethod
    def from_environment(cls) -> DataPaths:
        """The installed service's paths, unless HEARTH_HOME is set."""
        paths = cls.for_user()
        if SERVICE_STATE_FILE.exists() and not os.environ.get("HEARTH_HOME"):
            paths = cls(SERVICE_DATA_DIRECTORY, SERVICE_CACHE_DIRECTORY)
        if paths.is_root_on_service:
            paths = cls(SERVICE_DATA_DIRECTORY, SERVICE_CACHE_DIRECTORY)
            atexit.register(paths.restore_ownership)  # registered here, so that it covers every command
        return paths

    @classmethod
    def for_user(cls) -> DataPaths:
        root = os.environ.get("HEARTH_HOME") or platformdirs.user_data_dir("hearth")
        cache = os.environ.get("HEARTH_CACHE") or platformdirs.user_cache_dir("hearth")
        return cls(Path(root).expanduser().absolute(), Path(cache).expanduser().absolute())

    @property
    def is_service(self) -> bool:
        return self.root == SERVICE_DATA_DIRECTORY and os.path.lexists(SERVICE_KEY_FILE)

    @property
    def is_root_on_service(self) -> bool:
        return self.is_service and os.geteuid() == 0

    @property
    def sudo_prefix(self) -> str:
        """For a command that a message suggests."""
        return "sudo " if self.is_service else ""

    @contextmanager
    def run_as_owner(self) -> Iterator[None]:
        """Drops root to the service's uid, because a tool may have planted symlinks in its directories."""
        if not self.is_root_on_service:
            yield
            return
        self.restore_ownership()
        owner = self.root.stat()
        with _run_as_user(owner.st_uid, owner.st_gid, []):
            yield

    def restore_ownership(self) -> None:
        """Gives the files that root has written to the service's user, who could not read them otherwise."""
        with suppress(FileNotFoundError):
            owner = self.root.stat()
            for directory in (self.root, self.cache):
                chown_tree(directory, owner.st_uid, owner.st_gid)

    @property
    def settings_file(self) -> Path:
        return self.root / "hearth.toml"

    @property
    def store_file(self) -> Path:
        return self.root / "hearth.db"

    @property
    def admin_socket(self) -> Path:
        return self.root / "admin.sock"

    @property
    def ca_file(self) -> Path:
        return self.root / "ca.pem"

    @property
    def embedding_cache(self) -> Path:
        return self.cache / "embeddings.npz"

    def get_key_path(self, configured_path: str) -> Path:
        """The service reads its systemd credential. Root's commands read the original, and may change it."""
        if directory := os.environ.get("CREDENTIALS_DIRECTORY"):
            credential = Path(directory, SERVICE_KEY_FILE.name)
            if credential.exists():
                return credential
        return SERVICE_KEY_FILE.resolve() if self.is_service else self.resolve_path(configured_path)

    def resolve_path(self, path: str) -> Path:
        """Resolves a path from the settings against the data directory."""
        return self.root / Path(path).expanduser()


def run_as_root() -> AbstractContextManager[None]:
    """Regains root inside `DataPaths.run_as_owner`. Elsewhere it is a no-op."""
    return _run_as_user(0, 0, []) if os.geteuid() and os.getuid() == 0 else nullcontext()


@contextmanager
def _run_as_user(uid: int, gid: int, groups: list[int]) -> Iterator[None]:
    def set_credentials(uid: int, gid: int, groups: list[int]) -> None:
        os.seteuid(0)
        os.setgroups(groups)
        os.setegid(gid)
        os.seteuid(uid)

    previous = os.geteuid(), os.getegid(), os.getgroups()
    set_credentials(uid, gid, groups)
    try:
        yield
    finally:
        set_credentials(*previous)


def write_private_file(path: Path, data: bytes) -> None:
    """Replaces a file atomically and durably, with mode 0600."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    temporary_path = path.with_name(path.name + ".new")
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
    with os.fdopen(os.open(temporary_path, flags, 0o600), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)
    with _open_directory(path.parent) as directory:
        os.fsync(directory)


def chown_tree(directory: Path, uid: int, gid: int) -> None:
    """Recursive chown that follows no symlink, even one created during the walk."""
    for _, directories, files, parent in os.fwalk(directory):
        for name in (".", *directories, *files):
            with suppress(FileNotFoundError):
                if os.stat(name, dir_fd=parent, follow_symlinks=False).st_uid != uid:
                    os.chown(name, uid, gid, dir_fd=parent, follow_symlinks=False)


@contextmanager
def shorten_socket_path(path: Path) -> Iterator[str]:
    """Yields a path to the socket that fits the 108 bytes of sun_path, however long `path` is."""
    with _open_directory(path.parent) as directory:
        yield f"/proc/self/fd/{directory}/{path.name}"


@contextmanager
def _open_directory(directory: Path) -> Iterator[int]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
