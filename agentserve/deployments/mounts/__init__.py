"""Loads agents for this node, and keeps them while they are needed."""
