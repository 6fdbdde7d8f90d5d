"""Loads the migrations: one per numbered directory of `migrations/`, counted by `PRAGMA user_version`.

A released migration must never change. Add a new one instead.
"""

from pathlib import Path

_ROOT = Path(__file__).parent / "migrations"
MIGRATIONS = [
    "\n".join(file.read_text("utf-8") for file in sorted(directory.glob("*.sql")))
    for directory in sorted(_ROOT.iterdir(), key=lambda directory: int(directory.name))
]
