"""Restores a backup into a state root, and keeps the data that it replaces.

The swap happens inside the state root, which may be a mount point, and which keeps a replaced
key and database out of Git and away from tools.
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from agentserve.backup import BackupError, archive, layout, workspaces
from agentserve.backup.postgres import Postgres
from agentserve.config import get_config
from agentserve.harness.workspace.writes import flush
from agentserve.state import DATABASE_FILE


@dataclass(frozen=True)
class Restored:
    created_at: datetime
    ended_turns: int
    replaced: Path | None
    not_moved_back: dict[Path, str]  # Why workspaces of each `cwd` are in the state root.


def restore(source: Path, *, force: bool = False) -> Restored:
    root, url = get_config().state, get_config().database_url
    manifest = archive.check(source)
    if (manifest.database == "postgresql") != bool(url):
        kind, advice = ("SQLite", "Unset") if url else ("PostgreSQL", "Set")
        raise BackupError(f"{source} holds a {kind} database. {advice} DATABASE_URL to restore it.")
    postgres = Postgres(url.get_secret_value()) if url else None
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _no_server(root, postgres):
        old = [p for p in root.iterdir() if layout.is_data(p.name) and p != source.resolve()]
        old_tables = postgres is not None and postgres.has_tables()
        if (old or old_tables) and not force:
            raise BackupError(
                f"{root if old else 'The database at DATABASE_URL'} is not empty. "
                "Pass --force to restore anyway. The old data is then moved to another folder."
            )
        with tempfile.TemporaryDirectory(prefix=layout.STAGING, dir=root) as scratch:
            staged, dump = Path(scratch, archive.FILES), Path(scratch, archive.DATABASE)
            staged.mkdir()
            archive.unpack(source, Path(scratch))
            locations = workspaces.take_locations(staged)
            if postgres:
                script = Path(scratch, "restore.sql")
                postgres.write_script(dump, script)
                kept = [Path(scratch, "postgresql.dump")] if old_tables else []
                for file in kept:
                    postgres.dump(file)
                    flush(file)
                with _swapped(root, old + kept, staged) as replaced:
                    postgres.replace_with(script)
                ended = _end_turns(root)
            else:
                database = dump.rename(staged / DATABASE_FILE)
                _check_database(source, database)
                ended = _end_turns(staged)
                with _swapped(root, old, staged) as replaced:
                    pass
        stayed = workspaces.move_back(root, locations, replaced)
        (root / layout.UNFINISHED).unlink()
        flush(root)
    return Restored(manifest.created_at, ended, replaced, stayed)


@contextmanager
def _no_server(root: Path, postgres: Postgres | None) -> Iterator[None]:
    with ExitStack() as locks:
        for path in {root / "node-0.lock", *root.glob("node-*.lock")}:
            try:
                locks.enter_context(FileLock(path).acquire(blocking=False))
            except Timeout:
                raise BackupError(f"A server is running on {root}. Stop it first.") from None
        if postgres and (count := postgres.other_connections()):
            raise BackupError(
                f"The database at DATABASE_URL has {count} other connections. "
                "Stop every server that uses it first."
            )
        yield


def _check_database(source: Path, database: Path) -> None:
    try:
        with closing(sqlite3.connect(database)) as connection:
            connection.execute("SELECT 1 FROM django_migrations")
            [verdict] = connection.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        verdict = str(error)
    if verdict != "ok":
        raise BackupError(f"The database in {source} is damaged ({verdict}). Use another backup.")


def _end_turns(state_root: Path) -> int:
    """Django's settings belong to a whole process, and this state root may not be the final one."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", "agentserve.backup.after_restore"],
        env=os.environ | {"AGENTSERVE_STATE_ROOT": str(state_root)},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
        raise BackupError(f"The backup's database cannot be made ready: {cause}")
    return int(done.stdout)


@contextmanager
def _swapped(root: Path, old: list[Path], staged: Path) -> Iterator[Path | None]:
    """Move the old entries aside and the staged ones in. If the block fails, move them back."""
    workspaces.flush_tree(staged)
    marker = root / layout.UNFINISHED
    with ExitStack() as undo:
        if not marker.exists():
            marker.touch()
            undo.callback(marker.unlink)
        flush(root)
        aside, moves = None, []
        if old:
            prefix = f"{layout.REPLACED}{datetime.now(UTC):%Y%m%dT%H%M%SZ}-"
            aside = Path(tempfile.mkdtemp(prefix=prefix, dir=root))
            undo.callback(aside.rmdir)
            moves = [(path, aside / path.name) for path in old]
        for path in staged.iterdir():
            if layout.is_data(path.name):
                moves.append((path, root / path.name))
        for before, after in moves:
            before.rename(after)
            undo.callback(after.rename, before)
        flush(aside or root)
        yield aside
        undo.pop_all()
