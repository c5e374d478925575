from ....tools.variant import variant  # noqa: F401
