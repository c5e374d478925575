"""Schedules and reminders: work that starts at a set time."""
