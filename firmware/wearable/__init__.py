"""The updatable firmware. `app.py` is the entry point, and `board.py` holds all hardware access."""
