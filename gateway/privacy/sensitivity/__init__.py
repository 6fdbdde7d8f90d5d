"""Detects sensitive topics in text, with a lexicon and a classifier. `classifier` is the entry point."""
