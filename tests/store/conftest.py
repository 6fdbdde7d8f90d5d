import shutil
from dataclasses import replace

import pytest

from gateway.store.backup_encryption import SCRYPT_PARAMETERS
from tests.support.data_directories import TEST_SCRYPT_COST, create_format_1_directory, migrate_directory


@pytest.fixture
def format_1_paths(tmp_path):
    """A data directory in store format 1, with a row in every table."""
    return create_format_1_directory(tmp_path / "data")


@pytest.fixture(scope="session")
def _migrated_template(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        return migrate_directory(create_format_1_directory(tmp_path_factory.mktemp("template")), patch)


@pytest.fixture
def paths(_migrated_template, tmp_path, monkeypatch):
    """That data directory in the current format, with a backup passphrase and no backups."""
    monkeypatch.setitem(SCRYPT_PARAMETERS, "n", TEST_SCRYPT_COST)
    return replace(_migrated_template, root=shutil.copytree(_migrated_template.root, tmp_path / "data"))
