"""The pattern for the name of a channel, a hook, a schedule, a subagent or an experiment."""

import re

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
NAME_RULE = "use up to 64 of A-Z, a-z, 0-9, _ and -, starting with a letter or digit"
