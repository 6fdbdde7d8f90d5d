"""Administration: the operation dispatcher and its socket, diagnostics, metrics and the settings editor."""
