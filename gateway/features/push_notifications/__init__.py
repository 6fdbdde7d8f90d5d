"""Sends a push notification for each announcement that remains unacknowledged."""
