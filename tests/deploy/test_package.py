"""The wheel and the lock file."""

import re
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gateway.core import model_catalogue
from gateway.core.resources import RESOURCE_DIRECTORY
from gateway.deploy.install import runtime_copy

PROJECT = tomllib.loads((RESOURCE_DIRECTORY / "pyproject.toml").read_text())["project"]
LOCK = (RESOURCE_DIRECTORY / "requirements.lock").read_text()


@pytest.mark.system
def test_wheel_contains_one_package_with_all_files(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {name.partition("/")[0] for name in names if ".dist-info/" not in name} == {"gateway"}
    for directory, prefix in (
        ("gateway", ""),
        ("skills", "gateway/shipped/"),
        ("systemd", "gateway/shipped/"),
    ):
        files = (
            path
            for path in (RESOURCE_DIRECTORY / directory).rglob("*")
            if path.is_file() and path.suffix != ".pyc"
        )
        assert {prefix + str(path.relative_to(RESOURCE_DIRECTORY)) for path in files} <= names


@pytest.mark.unit
def test_lock_file_pins_every_dependency():
    lines = [line for line in LOCK.splitlines() if not line.startswith("#")]
    pins = [re.fullmatch(r"([a-z0-9-]+)==([\w.]+)", line).groups() for line in lines]
    for group in (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()):
        for requirement in map(Requirement, group):
            locked = [version for name, version in pins if name == canonicalize_name(requirement.name)]
            assert locked and all(version in requirement.specifier for version in locked), (
                f"{requirement}: run scripts/lock"
            )


@pytest.mark.integration
def test_licences_page_lists_every_model_and_library():
    page = set(re.findall(r"[\w.-]*\w", (RESOURCE_DIRECTORY / "docs/licences.md").read_text()))
    dependencies = runtime_copy.resolve_dependencies(PROJECT["dependencies"])
    libraries = {canonicalize_name(library.name) for library in dependencies}
    assert not {*libraries, *model_catalogue.load_catalogue()} - page
