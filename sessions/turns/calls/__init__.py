"""Takes a tool call, the model's or a direct one, to its result."""
