import hashlib
import io
import re
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from cryptography.cobblestone import Cobblestone256Encryptor
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.store import backup_archive, backup_restore, database
from gateway.store.schema import MIGRATIONS
from tests.support.data_directories import PASSPHRASE, capture_crash_states, dump_tables, open_store

pytestmark = pytest.mark.integration


def contains_rows(paths, expected):
    """Whether the store has all `expected` rows. A later format may append columns and rows."""
    actual = dump_tables(paths)
    return all(set(rows) <= {row[: len(rows[0])] for row in actual[name]} for name, rows in expected.items())


def upgrade_to_format_2(paths):
    rows = Path(__file__).with_name("format_2.sql").read_text("utf-8")
    with closing(database.decrypt_database(paths.store_file, paths.root / "store.key")[0]) as db:
        db.executescript(f"BEGIN; {MIGRATIONS[1]}; {rows}; PRAGMA user_version = 2; COMMIT")


def test_released_formats_never_change():
    digests = [hashlib.sha256(migration.encode()).hexdigest()[:16] for migration in MIGRATIONS[:2]]
    assert digests == ["e5a5eac18fcb2741", "38d7de32931dd997"]


@pytest.mark.parametrize("version", [1, 2])
def test_migration_from_released_format_survives_power_loss(format_1_paths, tmp_path, version):
    if version == 2:
        upgrade_to_format_2(format_1_paths)
    before = dump_tables(format_1_paths)
    assert set(re.findall(r"CREATE (?:VIRTUAL )?TABLE (\w+)", "".join(MIGRATIONS[:version]))) <= set(before)
    with capture_crash_states(format_1_paths.root, tmp_path / "cuts") as states, open_store(format_1_paths):
        pass
    assert len(states) > 4
    for state in [format_1_paths, *states]:
        with open_store(state) as store:
            assert store._db.execute("PRAGMA user_version").fetchone()[0] == len(MIGRATIONS)
            assert not store._db.execute("PRAGMA foreign_key_check").fetchall()
        assert contains_rows(state, before)
        assert not list(state.root.rglob("*.part"))


@pytest.mark.parametrize("kind", ["passphrase", "store key"])
def test_backup_file_of_format_1_is_restored(format_1_paths, tmp_path, kind):
    """Builds the file from the specification in docs/backup.md, without Hearth's code."""
    upgrade_to_format_2(format_1_paths)
    store_key, salt = (format_1_paths.root / "store.key").read_text().strip(), bytes(range(16))
    if kind == "passphrase":
        seed = hashlib.scrypt(PASSPHRASE.encode(), salt=salt, n=65536, r=8, p=4, maxmem=80 << 20, dklen=32)
    else:
        seed = hashlib.sha256(salt + store_key.encode()).digest()
    members = {
        "store.key": store_key.encode(),
        "hearth.db": format_1_paths.store_file.read_bytes(),
        "home/mcp.json": b"{}",
    }
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        for name, data in members.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            tar.addfile(member, io.BytesIO(data))
    header, file_key = b"Hearth backup 1\n" + bytes([kind == "store key"]) + salt, bytes(range(32))
    suite = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
    wrapped = suite.encrypt(file_key, X25519PrivateKey.from_private_bytes(seed).public_key(), header)
    encryptor = Cobblestone256Encryptor(file_key, header)
    body = encryptor.update(buffer.getvalue()) + encryptor.finalize()
    (backup := tmp_path / "backup").write_bytes(header + wrapped + body)

    restored = DataPaths(tmp_path / "restored", format_1_paths.cache)
    backup_restore.restore_backup(
        restored, backup, {"passphrase": PASSPHRASE, "store key": store_key}.get, replace=False
    )
    with open_store(restored):
        assert (
            contains_rows(restored, dump_tables(format_1_paths))
            and (restored.root / "mcp.json").read_text() == "{}"
        )


def test_pre_migration_backup_uses_store_key_without_passphrase(format_1_paths, tmp_path):
    before, key = dump_tables(format_1_paths), (format_1_paths.root / "store.key").read_text().strip()
    with open_store(format_1_paths):
        pass
    (backup,) = (format_1_paths.root / "backups").iterdir()
    assert "before-format-2" in backup.name
    backup_restore.restore_backup(
        restored := DataPaths(tmp_path / "back", format_1_paths.cache),
        backup,
        {"store key": key}.get,
        replace=False,
    )
    assert dump_tables(restored) == before
    db, _ = database.decrypt_database(restored.store_file, restored.root / "store.key")
    assert db.execute("PRAGMA user_version").fetchone()[0] == 1  # so that the previous release can open it
    backup_restore.restore_backup(format_1_paths, backup, {"store key": key}.get, replace=True)
    assert (format_1_paths.root / "store.key").read_text().strip() == key


def test_pre_migration_backup_uses_passphrase(paths, monkeypatch):
    monkeypatch.setattr(database, "MIGRATIONS", [*MIGRATIONS, "CREATE TABLE later (x)"])
    for _ in range(2):
        with open_store(paths):
            pass
    (backup,) = (paths.root / "backups").iterdir()
    assert backup_restore.verify_backup(backup, {"passphrase": PASSPHRASE}.get)


def test_failing_migration_preserves_data_and_limits_backup_count(paths, monkeypatch):
    before, seconds = dump_tables(paths), iter(range(10, 60))
    monkeypatch.setattr(database, "MIGRATIONS", [*MIGRATIONS, "DELETE FROM turns; SELECT * FROM nowhere"])
    monkeypatch.setattr(backup_archive.time, "strftime", lambda *_: f"20300101T0000{next(seconds)}Z")
    for _ in range(5):
        with pytest.raises(AdminError, match="cannot be migrated"):
            open_store(paths)
    assert dump_tables(paths) == before and len(list((paths.root / "backups").iterdir())) == 2
