"""Exports and erases all that is held about one end user."""
