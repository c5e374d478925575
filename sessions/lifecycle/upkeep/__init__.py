"""Looks after the turns whose node or agent has gone."""
