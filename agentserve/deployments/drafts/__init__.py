"""A form agent's draft: its fields and files, its preview, and publishing it."""
