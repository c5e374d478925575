"""The state root: its folder, its secret key, and which process owns it."""

import hashlib
import os
import secrets
import socket
import tempfile
from contextlib import suppress
from functools import cache
from itertools import chain, count
from pathlib import Path

from filelock import FileLock, Timeout

from agentserve.access import local_token
from agentserve.config import StartError, get_config

DATABASE_FILE = "db.sqlite3"
KEY_FILE = "secret.key"
NAME_FILE = "cluster.id"

# A lock is released when its object is collected, and these must last as long as the process.
_held: list[FileLock] = []
_preferred_slots: list[int] = []


def create() -> Path:
    """Return the state root, made for its owner alone if it is new."""
    root = get_config().state
    try:
        make_folder(root)
        _write_once(root / KEY_FILE, secrets.token_urlsafe(48))
    except OSError as error:
        raise StartError(
            f"Cannot use {root} as the state root: {error.strerror}. "
            "Choose another with --state-root."
        ) from None
    return root


def make_folder(root: Path) -> None:
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    _write_once(root / ".gitignore", "*\n")


def secret_key() -> str:
    given = get_config().secret_key
    return given.get_secret_value() if given else (create() / KEY_FILE).read_text().strip()


def name_root() -> None:
    """Give the state root a name that stays with it, wherever it is mounted, moved or restored."""
    try:
        _write_once(create() / NAME_FILE, secrets.token_hex(16))
    except OSError as error:
        raise StartError(f"Cannot write in {get_config().state}: {error.strerror}.") from None


def keep_local_token() -> None:
    """Only a server makes it, so that the file belongs to the user that the server runs as."""
    try:
        _write_once(create() / local_token.FILE, local_token.generate())
    except OSError as error:
        raise StartError(f"Cannot write in {get_config().state}: {error.strerror}.") from None


def root_name() -> str:
    """Return nothing if the state root is not there."""
    try:
        return (get_config().state / NAME_FILE).read_text(errors="replace").strip()[:40]
    except OSError:
        return ""


@cache
def node_id() -> str:
    """Return a name that no other live process has, and that a restart gets back."""
    root, number = create(), slot()
    if not get_config().database_url:
        return "local"
    _write_once(root / f"node-{number}.id", secrets.token_hex(8))
    # Two processes have one slot if the root was copied, or its locks do not cross machines.
    parts = (root / f"node-{number}.id").read_bytes(), socket.gethostname().encode(), bytes(root)
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def address_file() -> Path:
    """Return where this process says that it listens. No two write the same file."""
    return get_config().state / (f"node-{slot()}.json" if slot() else "server.json")


def prefer_slot(number: int | None) -> None:
    """Ask for the slot, and so the id, of a process that has died. Call it before `slot`."""
    _preferred_slots[:] = [] if number is None else [number]


@cache
def slot() -> int:
    """Lock a free place in the state root, for as long as this process lives."""
    root = create()
    slots = chain(_preferred_slots, count())
    while True:
        number = next(slots)
        lock = FileLock(root / f"node-{number}.lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
            _held.append(lock)
            return number
        if not get_config().database_url:
            raise StartError(
                f"Another server is using the state root {root}. Stop it, choose another with "
                "--state-root, or set DATABASE_URL to run several servers on PostgreSQL."
            )


def _write_once(path: Path, text: str) -> None:
    """Write a private file once. It appears whole, and the first of two writers wins."""
    if path.exists():
        return
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(text)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            path.hardlink_to(draft.name)
