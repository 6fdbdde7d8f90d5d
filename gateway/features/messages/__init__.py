"""Sends messages to contacts, by email or through a webhook."""
