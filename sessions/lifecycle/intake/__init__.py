"""What a new session, a fork or a follow-up begins with."""
