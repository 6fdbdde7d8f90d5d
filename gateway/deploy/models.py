"""Installs catalogue models and conda-forge executables in the cache."""

import asyncio
import fcntl
import importlib.util
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gateway.core import model_catalogue
from gateway.core.errors import AdminError
from gateway.core.executables import INSTALLED_MARKER, ExecutableName, get_prefix
from gateway.core.paths import DataPaths
from gateway.deploy import conda, model_checksums
from gateway.deploy.download import download_file

CONDA_SPECS = {
    "ollama": "ollama >=0.24 cpu*",
    "mosquitto": "mosquitto 2.*",
    "micropython": "micropython 1.29.*",
}


@contextmanager
def lock_cache(paths: DataPaths, name: str) -> Iterator[None]:
    """Take a file lock, since several hubs can share one cache and start concurrently."""
    (paths.cache / "locks").mkdir(parents=True, exist_ok=True)
    with (paths.cache / "locks" / name).open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def install_executable(paths: DataPaths, name: ExecutableName, machine: str | None = None) -> Path:
    """Return its prefix. `machine` is another architecture, whose build is only for a bundle."""
    prefix = paths.cache / "downloads" / machine / name if machine else get_prefix(paths, name)
    with lock_cache(paths, name):
        if not (prefix / INSTALLED_MARKER).exists():
            label = f"{name} for {machine}" if machine else name
            print(f"Getting {label} from conda-forge", flush=True)
            try:
                asyncio.run(conda.install_package(CONDA_SPECS[name], prefix, paths.cache, machine))
            except Exception as error:  # rattler's exceptions have no common base class
                hint = "Check the network or install it manually, and retry."
                raise AdminError(f"Cannot install {label}: {error}. {hint}") from None
            (prefix / INSTALLED_MARKER).touch()
    return prefix


def download_files(paths: DataPaths, entry: model_catalogue.CatalogueEntry) -> Path:
    directory = paths.cache / "downloads" / entry.name
    print(f"Getting {entry.name} ({entry.licence})", flush=True)
    for file in entry.files:
        download_file(entry.get_url(file), directory / Path(file.path).name, file.size, file.checksum)
    return directory


def ensure_model(paths: DataPaths, directory: Path, *, repair: bool = False) -> None:
    """Install the model for `directory` atomically. With `repair`, replace it if it is corrupt."""
    is_managed = directory.parent == paths.cache / "models"
    is_corrupt = bool(repair and is_managed and model_checksums.find_corrupt_file(directory))
    if is_fetched := is_corrupt or not directory.exists():
        _install_model(paths, directory, replace=is_corrupt)
    entry = model_catalogue.load_catalogue().get(directory.name)
    if entry and (entry.kind, entry.engine) == ("voice", "piper") and is_managed:
        _ensure_voice_split(paths, next(directory.glob("*.onnx")))
    if is_fetched:
        record_checksums(paths, directory)


def record_checksums(paths: DataPaths, directory: Path) -> None:
    """Write a catalogue model's missing checksums. Call only when the model is known to work."""
    is_managed = directory.parent == paths.cache / "models"
    if is_managed and directory.exists() and not model_checksums.read_checksums(directory):
        with lock_cache(paths, directory.name):
            model_checksums.write_checksums(directory)


def _ensure_voice_split(paths: DataPaths, voice: Path) -> None:
    from gateway.speech.tts.piper_model import has_durations  # lazy: both are large

    with lock_cache(paths, voice.parent.name):
        if not has_durations(voice):
            from gateway.deploy.converters import piper

            directory = voice.parent
            is_verified = model_checksums.read_checksums(directory) and not model_checksums.find_corrupt_file(
                directory
            )
            piper.split_voice(voice)
            if is_verified:  # the checksums cover the split that was replaced
                model_checksums.write_checksums(directory)


def _install_model(paths: DataPaths, directory: Path, *, replace: bool) -> None:
    entry = model_catalogue.load_catalogue()[directory.name]
    with lock_cache(paths, entry.name):
        if directory.exists() and not replace:
            return
        source = download_files(paths, entry)
        staging = directory.with_name(directory.name + ".new")
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        _convert_model(entry.kind, source, staging)
        shutil.rmtree(directory, ignore_errors=True)
        staging.rename(directory)
        shutil.rmtree(source)


def _convert_model(kind: str, source: Path, target: Path) -> None:
    """Use the converter for `kind` if there is one, whose libraries are large. Else unzip or copy."""
    if importlib.util.find_spec(converter := f"gateway.deploy.converters.{kind}"):
        importlib.import_module(converter).convert_model(source, target)
    elif archive := next(source.glob("*.zip"), None):
        shutil.unpack_archive(archive, source)
        shutil.copytree(source / archive.stem, target, dirs_exist_ok=True)
    else:
        shutil.copytree(source, target, dirs_exist_ok=True)
