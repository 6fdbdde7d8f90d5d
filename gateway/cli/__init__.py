"""The `hearth` command, derived from the declared operations and commands."""
