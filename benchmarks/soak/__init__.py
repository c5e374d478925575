"""A long run at half of a node's full load, which shows whether anything grows."""
