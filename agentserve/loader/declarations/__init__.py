"""Loads each kind of thing that an agent's folder can declare."""
