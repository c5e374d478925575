"""Which images and documents a model takes, and what it is sent in place of the others."""
