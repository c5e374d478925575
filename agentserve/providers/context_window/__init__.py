"""Fits a conversation into a model's context window."""
