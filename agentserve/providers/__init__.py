"""Calls models. `client.py` is the way in, and `registry.py` picks a model's server."""
