"""Installs a conda-forge package into a prefix, without root.

scripts/get-python runs this module on the system's Python, so it must not import from `gateway`.
"""

import sys
from pathlib import Path

SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
# The oldest system that the dependencies' wheels support.
CROSS_VIRTUAL_PACKAGES = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}


async def install_package(spec: str, prefix: Path, cache: Path, target_machine: str | None = None) -> None:
    import rattler  # lazy: it is large

    downloads = cache / "downloads" / "conda"
    if target_machine:
        target = rattler.Subdir(SUBDIRS[target_machine])
        virtual_packages = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(package), rattler.Version(version), rattler.BuildString("0")
            )
            for package, version in CROSS_VIRTUAL_PACKAGES.items()
        ]
    else:
        target = rattler.Subdir.current()
        virtual_packages = [package.into_generic() for package in rattler.VirtualPackage.detect()]
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        rattler.Gateway(cache_dir=downloads / "index"),
        platforms=[target, "noarch"],
        virtual_packages=virtual_packages,
    )
    # rattler caches packages and verifies each against the index's SHA-256.
    await rattler.install(
        records, prefix, downloads / "packages", platform=target, show_progress=sys.stderr.isatty()
    )
