"""What a caller can do to a session, one file each. Every door calls these."""
