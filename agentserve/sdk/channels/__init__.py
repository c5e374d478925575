"""What an author writes channels and hooks with."""
