"""The page of model providers and prices, and why an agent's model cannot answer."""
