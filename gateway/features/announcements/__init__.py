"""Spoken messages from one device to others."""
