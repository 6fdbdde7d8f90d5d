"""Skills: directories that contain a SKILL.md."""
