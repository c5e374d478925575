"""The ways in for an agent's customers and visitors."""
