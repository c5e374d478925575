"""Live experiments: who gets which variant, and how each one does."""
