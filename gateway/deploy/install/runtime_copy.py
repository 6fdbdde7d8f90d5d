"""A copy of Hearth and its dependencies that is read-only for the service user.

It is built from the current environment, so it needs no network and does not depend on the checkout.
"""

import importlib.metadata
import importlib.util
import os
import shutil
import ssl
import stat
import subprocess
import sys
import sysconfig
import tomllib
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import gateway
from gateway.core.errors import AdminError
from gateway.core.paths import SERVICE_PREFIX
from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.deploy.install.sandbox import is_hidden

DISTRIBUTION = "hearth-gateway"
PACKAGE = Path(gateway.__file__).parent
PYTHON = f"python{sysconfig.get_python_version()}"
LAUNCHER = """#!{prefix}/bin/python -I
import os

os.environ |= {defaults!r} | dict(os.environ)
from gateway.cli.main import main

main()
"""


def get_interpreter() -> Path:
    return Path(sys.executable).resolve()


def is_interpreter_private() -> bool:
    path = get_interpreter()
    return is_hidden(path) or not all(part.stat().st_mode & stat.S_IXOTH for part in (path, *path.parents))


def build_runtime(staging: Path) -> None:
    """Build the runtime in `staging`. It is runnable once renamed to SERVICE_PREFIX."""
    shutil.rmtree(staging, ignore_errors=True)
    site, python = staging / "lib" / PYTHON / "site-packages", get_interpreter()
    (staging / "bin").mkdir(parents=True)
    if is_interpreter_private():
        _copy_python(staging / "python")
        python = SERVICE_PREFIX / "python/bin" / PYTHON
    (staging / "bin/python").symlink_to(python)
    (staging / "pyvenv.cfg").write_text(f"home = {python.parent}\ninclude-system-site-packages = false\n")
    launcher = LAUNCHER.format(prefix=SERVICE_PREFIX, defaults=copy_ca_bundle(staging))
    (staging / "bin/hearth").write_text(launcher)
    (staging / "bin/hearth").chmod(0o755)

    distribution = importlib.metadata.distribution(DISTRIBUTION)
    requirements = distribution.requires or []
    _copy_tree(PACKAGE, site / PACKAGE.name)
    if PACKAGE.parent == RESOURCE_DIRECTORY:  # a checkout lacks the files that a wheel build adds
        project = tomllib.loads((RESOURCE_DIRECTORY / "pyproject.toml").read_text("utf-8"))
        requirements = project["project"]["dependencies"]
        for source, target in project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"].items():
            _copy_tree(RESOURCE_DIRECTORY / source, site / target)
    for file in distribution.files or ():
        if file.name == "METADATA":
            _copy_file(Path(str(file.locate())), site / file)
    for library in resolve_dependencies(requirements):
        for file in library.files or ():
            source = Path(str(file.locate()))
            if ".." not in file.parts and file.suffix != ".pyc" and source.is_file():
                _copy_file(source, site / file)
                if file.suffix == ".py" and (compiled := _get_bytecode_path(source)).exists():
                    _copy_file(compiled, _get_bytecode_path(site / file))
    # Precompile, since the service cannot write bytecode. Some libraries ship files that do not compile.
    final_site = SERVICE_PREFIX / site.relative_to(staging)
    subprocess.run([sys.executable, "-m", "compileall", "-qq", "-j0", "-d", final_site, site], check=False)


def copy_ca_bundle(staging: Path) -> dict[str, str]:
    """Return SSL_CERT_FILE for a conda Python, whose default CA bundle the sandbox may hide."""
    default_file = Path(ssl.get_default_verify_paths().openssl_cafile)
    is_bundled = default_file.is_relative_to(sys.base_prefix) and default_file.exists()
    if not (is_bundled and is_interpreter_private()):
        return {}
    if (resolved := default_file.resolve()).is_relative_to(Path(sys.base_prefix).resolve()):
        _copy_file(resolved, staging / "python/cert.pem")
        resolved = SERVICE_PREFIX / "python/cert.pem"
    return {"SSL_CERT_FILE": str(resolved)}


def _get_bytecode_path(source: Path) -> Path:
    return Path(importlib.util.cache_from_source(str(source)))


def resolve_dependencies(requirements: Iterable[str]) -> list[importlib.metadata.Distribution]:
    libraries, seen = {}, set()
    pending = [(Requirement(text), "") for text in requirements]
    while pending:
        requirement, parent_extra = pending.pop()
        if requirement.marker and not requirement.marker.evaluate({"extra": parent_extra}):
            continue
        name = canonicalize_name(requirement.name)
        try:
            libraries[name] = library = importlib.metadata.distribution(name)
        except importlib.metadata.PackageNotFoundError:
            raise AdminError(f"{name} is not installed. Run scripts/start --setup-only first.") from None
        if library.files is None:
            raise AdminError(f"{name} has no RECORD file. Install Hearth in a dedicated venv.")
        for extra in {"", *requirement.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                pending += [(Requirement(text), extra) for text in library.requires or ()]
    return list(libraries.values())


def _copy_python(target: Path) -> None:
    base, library = Path(sys.base_prefix), Path(sysconfig.get_path("stdlib"))
    _copy_tree(library, target / library.relative_to(base), ("site-packages", "test", "config-*"))
    for shared in (base / "lib").glob("*.so*"):
        if shared.is_symlink() and shared.resolve().parent == shared.parent.resolve():
            (target / "lib" / shared.name).symlink_to(shared.resolve().name)
        elif shared.is_file():
            _copy_file(shared, target / "lib" / shared.name)
    _copy_file(get_interpreter(), executable := target / "bin" / PYTHON)
    if sysconfig.get_config_var("Py_ENABLE_SHARED"):
        # pyenv builds have an absolute RPATH for libpython. The replacement must have the same length.
        old = os.fsencode(base / "lib")
        if len(old) >= len(new := b"$ORIGIN/../lib"):
            executable.write_bytes(executable.read_bytes().replace(old, new.ljust(len(old), b"/")))


def _copy_tree(source: Path, target: Path, excluded: Iterable[str] = ()) -> None:
    if source.is_file():
        _copy_file(source, target)
    list_ignored = shutil.ignore_patterns(*excluded)
    for parent, directories, files in os.walk(source):
        directories[:] = set(directories) - list_ignored(parent, directories)
        for path in filter(Path.is_file, (Path(parent, name) for name in files)):
            _copy_file(path, target / path.relative_to(source))


def _copy_file(source: Path, target: Path) -> None:
    """Make the copy world-readable, and preserve its mtime, which validates cached bytecode."""
    status = source.stat()
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    target.chmod(0o755 if status.st_mode & stat.S_IXUSR else 0o644)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
