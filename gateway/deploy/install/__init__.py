"""Installation and removal of the systemd service."""
