"""Models' prices, and what a request may cost."""
