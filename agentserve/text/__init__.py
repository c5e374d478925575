"""Decodes and cleans outside text, and words errors about it."""
