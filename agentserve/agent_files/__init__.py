"""Reads an agent's files and imports its Python. A host needs this much of loading."""
