"""One fold of a session's log, which the playground, the admin and the CLI each render."""
