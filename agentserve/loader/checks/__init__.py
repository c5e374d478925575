"""Refuses, or warns of, declarations that are valid alone but unsafe together."""
