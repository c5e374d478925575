"""Replaces the values of secrets with their names."""
