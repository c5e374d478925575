"""What it costs that an agent's Python runs in a process of its own."""
