"""Editing `hearth.toml` from the console, with rollback and stored secrets."""
