"""The encrypted database, with its key, migrations and backups."""
