"""The parts of `ctx`, such as `ctx.kv` and `ctx.secrets`."""
