"""Generates the manual's reference pages for commands and settings."""
