"""Where a session's files live, and how they get there."""
