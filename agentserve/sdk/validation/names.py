"""Patterns for the name of a secret, and of a channel, hook, schedule, subagent or experiment."""

import re

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
NAME_RULE = "use up to 64 of A-Z, a-z, 0-9, _ and -, starting with a letter or digit"
SECRET_NAME = re.compile(r"[A-Z_][A-Z0-9_]*")
