"""The encrypted store of secrets."""
