"""Shared by the parsers of text files that users supply."""
