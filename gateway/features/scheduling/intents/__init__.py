"""Matches requests about timers, alarms, reminders and scheduled actions.

A template or the intent model only chooses the tool. One parser then reads its arguments on both paths.
"""
