"""What an author writes tools with."""
