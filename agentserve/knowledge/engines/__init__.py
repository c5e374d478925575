"""What ranks passages: each database's full-text index, pgvector and numpy."""
