"""`hearth setup` and `hearth bundle`: fill the cache from the internet, or from a file on an offline hub."""

import argparse
import os
import platform
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from gateway.core.declarations import AdminClient, Argument, CommandGroup, declare_command
from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.core.resources import LanguageCode
from gateway.core.service_user import drop_privileges, reexec_in_installed_runtime
from gateway.core.settings import Settings, load_settings
from gateway.deploy import bundle, provision
from gateway.deploy.systemd_notify import extend_start_timeout

BUNDLE_GROUP = CommandGroup("bundle", "models and programs for a hub that never sees the internet")

ForStart = Annotated[bool, Argument(argparse.SUPPRESS)]  # set by the daemon
Languages = Annotated[Sequence[LanguageCode], Argument("a further language to pack")]
Architecture = Literal["x86_64", "aarch64"]
Machine = Annotated[Architecture | None, Argument("the hub's `uname -m` (default: this machine's)")]


@declare_command("setup", "get the models and programs that are missing", has_json=False)
def run_setup(paths: DataPaths, client: AdminClient, /, *, for_start: ForStart = False) -> None:
    settings, languages = _prepare_download(paths, client)
    drop_privileges(paths)
    if for_start:
        extend_start_timeout()
    failures = provision.provision_hub(paths, settings, languages, retry_default=not for_start)
    if for_start:
        sys.stderr.writelines(f"{line}\n" for line in failures)
    elif failures:
        raise AdminError("\n".join(failures))
    else:
        print("Everything is installed.")


@declare_command("bundle create", "pack what these settings need", has_json=False)
def create_bundle(
    paths: DataPaths, client: AdminClient, /, file: str, *, language: Languages = (), machine: Machine = None
) -> None:
    settings, languages = _prepare_download(paths, client)
    languages = [*languages, *language]
    path, architecture = Path(file).absolute(), machine or platform.machine()
    if path.exists() and path.stat().st_size:
        raise AdminError(f"{path} already exists. Remove it, or choose another file name.")
    with path.open("wb") as output:
        drop_privileges(paths)
        try:
            sources = provision.collect_bundle_artifacts(paths, settings, languages, architecture)
            bundle.write_bundle(output, sources, architecture)
            output.flush()
        except BaseException:
            os.ftruncate(output.fileno(), 0)  # the service user may lack permission to unlink it
            if os.access(path.parent, os.W_OK):
                path.unlink()
            raise
        print(f"{path} contains {_format_artifacts(list(sources))} ({output.tell() >> 20} MiB).")
    print(f"On the hub, run: hearth bundle import {path.name}")


@declare_command("bundle import", "unpack one in the cache", has_json=False)
def import_bundle(paths: DataPaths, /, file: str) -> None:
    reexec_in_installed_runtime(paths)
    with Path(file).open("rb") as source:
        drop_privileges(paths)
        try:
            added = bundle.unpack_bundle(source, paths.cache, platform.machine())
        except AdminError as error:
            raise AdminError(f"{file}: {error}") from None
    print(f"Added {_format_artifacts(added)}." if added else f"{paths.cache} already has every artifact.")


def _prepare_download(paths: DataPaths, client: AdminClient) -> tuple[Settings, list[str]]:
    """Return the settings, and the languages in use."""
    reexec_in_installed_runtime(paths)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, to stop child processes
    settings = load_settings(paths.settings_file)
    has_store = paths.store_file.exists()
    return settings, client.call_operation("list_languages") if has_store else [settings.language]


def _format_artifacts(artifacts: list[Path]) -> str:
    listed = (path for path in artifacts if path.parent.name != "blobs")
    return ", ".join(":".join(path.parts[-2:]) if "manifests" in path.parts else path.name for path in listed)
