"""Firmware updates: signed releases, their storage, and staged rollouts."""
