"""Replaces PII with placeholders, and restores it. `redactor` is the entry point; `detector` finds PII."""
