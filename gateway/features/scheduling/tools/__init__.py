"""The tools for timers, alarms, reminders and scheduled actions."""
