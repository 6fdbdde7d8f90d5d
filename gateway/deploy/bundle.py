"""The offline bundle format: an uncompressed ZIP archive of cached artifacts."""

import os
import shutil
import stat
import tempfile
import zipfile
from pathlib import Path
from typing import BinaryIO, Literal

from pydantic import BaseModel, ValidationError

from gateway.core.errors import AdminError
from gateway.deploy import model_checksums, ollama_server

MANIFEST_FILE = "bundle.json"
MAX_FILES = 50_000  # the executables have a few hundred
MAX_MANIFEST_BYTES = 1 << 20
# Each artifact is installed atomically. An Ollama manifest publishes its model, so it follows the blobs.
ARTIFACT_PATTERNS = (
    "models/*",
    "programs/*",
    f"{ollama_server.MODELS_DIRECTORY}/blobs/*",
    f"{ollama_server.MODELS_DIRECTORY}/manifests/*/*/*/*",
)
RECREATE_HINT = "Recreate it with `hearth bundle create`."


class BundleManifest(BaseModel, frozen=True):
    format: Literal[1]
    machine: str | None  # the CPU architecture of its executables
    links: dict[str, str]  # ZIP has no portable representation of symlinks


def list_artifacts(cache: Path) -> list[Path]:
    """Return paths relative to `cache`."""
    matches = (path for pattern in ARTIFACT_PATTERNS for path in sorted(cache.glob(pattern)))
    return [path.relative_to(cache) for path in matches if not path.name.endswith((".new", "-partial"))]


def write_bundle(file: BinaryIO, sources: dict[Path, Path], machine: str) -> None:
    """`sources` maps each artifact's path in the cache to its current location."""
    links = {}
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for artifact, source in sources.items():
            source = source.resolve()
            for path in (source, *sorted(source.rglob("*"))):
                name = str(artifact / path.relative_to(source))
                if path.is_symlink() and path.resolve().is_relative_to(source):
                    links[name] = os.path.relpath(path.resolve(), path.parent)
                elif path.is_file():
                    archive.write(path, name)
        has_programs = any(artifact.parts[0] == "programs" for artifact in sources)
        manifest = BundleManifest(format=1, machine=machine if has_programs else None, links=links)
        archive.writestr(MANIFEST_FILE, manifest.model_dump_json())


def unpack_bundle(file: BinaryIO, cache: Path, machine: str) -> list[Path]:
    """Return the artifacts that were added. If any file is corrupt, the cache is unchanged."""
    (downloads := cache / "downloads").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=downloads) as directory:
        staging = Path(directory).resolve()
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = _validate_manifest(archive, machine, shutil.disk_usage(cache).free)
                for member in archive.infolist():
                    path = Path(archive.extract(member, staging))  # checks the CRC and confines the path
                    is_executable = member.is_dir() or member.external_attr >> 16 & stat.S_IXUSR
                    path.chmod(0o755 if is_executable else 0o644)
            _create_symlinks(staging, manifest.links)
        except zipfile.BadZipFile, EOFError, ValueError, RuntimeError, NotADirectoryError, FileExistsError:
            raise AdminError("It is truncated, corrupt or not a bundle. Copy it again.") from None
        added = [artifact for artifact in list_artifacts(staging) if not _is_intact(cache / artifact)]
        os.sync()
        for artifact in added:
            shutil.rmtree(cache / artifact, ignore_errors=True)
            (cache / artifact).parent.mkdir(parents=True, exist_ok=True)
            (staging / artifact).rename(cache / artifact)
        return added


def _is_intact(artifact: Path) -> bool:
    """An executable's directory lacks the `installed` marker after a failed download."""
    if artifact.parent.name == "models" and model_checksums.find_corrupt_file(artifact):
        return False
    return (artifact / "installed" if artifact.parent.name == "programs" else artifact).exists()


def _validate_manifest(archive: zipfile.ZipFile, machine: str, free_bytes: int) -> BundleManifest:
    members = archive.infolist()
    try:
        if archive.getinfo(MANIFEST_FILE).file_size > MAX_MANIFEST_BYTES or len(members) > MAX_FILES:
            raise AdminError(f"It lists more than {MAX_FILES:,} files, or 1 MiB of links. {RECREATE_HINT}")
        manifest = BundleManifest.model_validate_json(archive.read(MANIFEST_FILE))
    except KeyError, ValidationError:
        raise AdminError(f"Its {MANIFEST_FILE} is missing or unsupported. {RECREATE_HINT}") from None
    if manifest.machine not in (None, machine):
        raise AdminError(f"It is for another architecture. Recreate it with --machine {machine}.")
    if (size := sum(member.file_size for member in members)) > free_bytes:
        raise AdminError(f"It needs {size >> 20} MiB of disk, and {free_bytes >> 20} are free.")
    return manifest


def _create_symlinks(staging: Path, links: dict[str, str]) -> None:
    for name, target in links.items():
        path = staging / name
        if not name.startswith("programs/") or path.resolve() != path or ".." in path.parts:
            raise ValueError(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)
    # Validate last, since one symlink can change how another resolves.
    for path in map(staging.joinpath, links):
        artifact = staging.joinpath(*path.relative_to(staging).parts[:2])
        if path.readlink().is_absolute() or not path.resolve().is_relative_to(artifact):
            raise ValueError(path)
