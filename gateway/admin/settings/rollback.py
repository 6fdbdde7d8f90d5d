"""Staged settings: they are committed once the daemon has started with them, and else rolled back."""

from pathlib import Path

from gateway.core.paths import DataPaths, write_private_file


def _get_backup_path(paths: DataPaths) -> Path:
    return paths.root / "hearth.toml.before"


def _get_rejected_path(paths: DataPaths) -> Path:
    return paths.root / "hearth.toml.refused"


def read_settings_text(paths: DataPaths) -> str:
    return paths.settings_file.read_bytes().decode("utf-8-sig") if paths.settings_file.exists() else ""


def stage_settings(paths: DataPaths, text: str) -> None:
    write_private_file(_get_backup_path(paths), read_settings_text(paths).encode())
    write_private_file(paths.settings_file.resolve(), text.encode())
    _get_rejected_path(paths).unlink(missing_ok=True)


def commit_settings(paths: DataPaths) -> bool:
    """Returns whether any were staged."""
    was_staged = _get_backup_path(paths).exists()
    _get_backup_path(paths).unlink(missing_ok=True)
    return was_staged


def roll_back_settings(paths: DataPaths, cause: str) -> bool:
    """Returns whether any were staged. The rejected file is kept, with `cause` as its first line."""
    if not _get_backup_path(paths).exists():
        return False
    write_private_file(
        _get_rejected_path(paths),
        f"# {' '.join(cause.split())}\n".encode() + paths.settings_file.read_bytes(),
    )
    write_private_file(paths.settings_file.resolve(), _get_backup_path(paths).read_bytes())
    _get_backup_path(paths).unlink()
    return True


def read_rollback_cause(paths: DataPaths) -> str | None:
    """The cause of the latest rollback, if any."""
    if not _get_rejected_path(paths).exists():
        return None
    return (
        _get_rejected_path(paths).read_bytes().partition(b"\n")[0].decode(errors="replace").removeprefix("# ")
    )
