"""Finds conversations by their words."""
