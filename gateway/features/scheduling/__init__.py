"""Timers, alarms, reminders and scheduled actions."""
