"""Arithmetic and unit conversion."""
