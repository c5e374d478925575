"""An agent's documents: indexing them, and searching them by keywords and by meaning."""
