"""The voice pipeline. `turn` runs one turn, and `session` runs the turns of a connected device."""
