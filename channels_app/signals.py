"""What a node hears of the deliveries that its process stores."""

from django.dispatch import Signal

deliveries_stored = Signal()
"""Sent from any thread, once new work has been committed."""
