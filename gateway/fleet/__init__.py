"""People and devices: the registry, pairing, presence, announcements and firmware updates."""
