"""How staff sign in, and the groups that they start with."""
