"""`backup` and `restore`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agentserve.cli.in_process import use_settings
from agentserve.cli.options import HERE, Dir, StateRoot
from agentserve.cli.terminal import CliError, note, say
from agentserve.config import get_config


def backup(
    file: Annotated[Path, Argument(metavar="FILE", help="The archive to write, a .tar.gz.")],
    folder: Dir = HERE,
    state_root: StateRoot = None,
) -> None:
    """Save the database, the key and the workspaces. The server may be running."""
    from agentserve.backup.save import save

    with _on_state_root(folder, state_root, "The backup failed"):
        outside = save(file)
    say(f"Saved {get_config().state} as {file} ({file.stat().st_size:,} bytes).")
    for shared in sorted(outside.shared):
        note(f"{shared} is a workspace_dir, and is not in the backup. Keep it too.")
    for parent in sorted(outside.missing_parents):
        note(f"{parent} is an agent's cwd, and was not found. No workspace in it is in the backup.")
    if get_config().archive_storage:
        note("Deployed code in AGENTSERVE_ARCHIVE_STORAGE is not in the backup. Keep it too.")
    note("The served folder, with its agents' code and .env files, is not in the backup.")
    for setting in ("secret_key", "encryption_keys"):
        if getattr(get_config(), setting):
            note(f"AGENTSERVE_{setting.upper()} is not in the backup. Keep it too.")


def restore(
    file: Annotated[
        Path,
        Argument(metavar="FILE", exists=True, dir_okay=False, help="An archive from `backup`."),
    ],
    folder: Dir = HERE,
    state_root: StateRoot = None,
    force: Annotated[
        bool, Option("--force", help="Replace existing data, and keep a copy of it.")
    ] = False,
) -> None:
    """Restore a backup. The server must be stopped.

    Turns that were unfinished in the backup end as `restored`, and do not run again.
    """
    from agentserve.backup.restore import restore as restore_backup

    with _on_state_root(folder, state_root, "The restore failed"):
        restored = restore_backup(file, force=force)
    say(f"Restored {get_config().state} as of {restored.created_at:%Y-%m-%d %H:%M:%S} UTC.")
    if restored.replaced:
        say(f"What was there is kept in {restored.replaced}.")
    for parent, cause in sorted(restored.not_moved_back.items()):
        say(f"Workspaces from {parent} are now in the state root, because {cause}.")
    if restored.ended_turns:
        say(
            f"Unfinished turns, now ended as `restored`: {restored.ended_turns}. "
            "They may have gone on after the backup, so check before you repeat them."
        )


@contextmanager
def _on_state_root(folder: Path, state_root: Path | None, failed: str) -> Iterator[None]:
    use_settings(dir=folder, state_root=state_root)
    try:
        yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise CliError(f"{failed}: {error.strerror or error}{where}.") from None
