"""The inbox and the outbox: stores each delivery, and runs its handler until it is done."""
