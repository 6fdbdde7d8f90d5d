"""Command-line programs exposed as tools. User-facing text calls their definitions tool cards."""
