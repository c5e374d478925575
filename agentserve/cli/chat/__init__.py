"""Drives one session from the terminal, and shows or saves its events."""
