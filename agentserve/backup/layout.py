"""Which entries of a state root are its data, and what a restore leaves there."""

from fnmatch import fnmatchcase

from agentserve.access import local_token
from agentserve.config import StartError, get_config
from agentserve.state import DATABASE_FILE

UNFINISHED = "restore.unfinished"
STAGING = ".restoring-"
REPLACED = "replaced-"

# These belong to the place, so a restore leaves them where they are.
_FIXTURES = (
    "*.lock",
    "node-*.id",
    "node-*.json",
    "server.json",
    local_token.FILE,
    ".gitignore",
    "lost+found",
    UNFINISHED,
    f"{STAGING}*",
    f"{REPLACED}*",
)
# The database is saved as a snapshot, and the rest can be made again.
_NOT_COPIED = (f"{DATABASE_FILE}*", "cache", "tmp*")


def is_data(name: str) -> bool:
    return not any(fnmatchcase(name, pattern) for pattern in _FIXTURES)


def is_copied(name: str) -> bool:
    return is_data(name) and not any(fnmatchcase(name, pattern) for pattern in _NOT_COPIED)


def refuse_incomplete_restore() -> None:
    """Half a restore may hold turns that have not been ended yet, and they would run again."""
    root = get_config().state
    if (root / UNFINISHED).exists():
        raise StartError(
            f"A restore of {root} has not finished. If it was cut off, run "
            "`agentserve restore FILE --force` again."
        )
