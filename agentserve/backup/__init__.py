"""Saves a live state root as one archive, and restores it."""


class BackupError(Exception):
    """A backup or a restore cannot be made. The message names the cause and the fix."""
