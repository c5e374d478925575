"""Log lines about what an agent still lacks, such as a secret or a channel's credentials.

Whoever opens a folder of many agents with `agentserve dev` wants few of them, so these lines stay
off the terminal until an agent's files are saved. Its runtime log and its pages always have them.
"""

import logging
from pathlib import Path

from agentserve.config import get_config

logger = logging.getLogger("agentserve.setup")

quiet_agents: set[str] = set()


def quieten(folders: list[Path]) -> None:
    config = get_config()
    slugs = {folder.name for folder in folders if config.serves(folder.name)}
    # Without the playground, the terminal is the first place where anyone would look.
    if config.dev and config.reload and config.playground and len(slugs) > 1:
        quiet_agents.update(slugs)


def saved(paths: list[Path]) -> None:
    served = get_config().dir.resolve()
    edited = {s for s in quiet_agents if any(path.is_relative_to(served / s) for path in paths)}
    quiet_agents.difference_update(edited)


class TerminalFilter(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        return record.name != logger.name or getattr(record, "agent", None) not in quiet_agents
