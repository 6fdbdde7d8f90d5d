"""Reads public web pages, and saves them as notes."""
