"""Reverts the previous write."""
