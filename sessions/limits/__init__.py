"""Limits that span sessions: money by the day and the month, and what an end user may send."""
