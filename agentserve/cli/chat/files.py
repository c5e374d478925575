"""Reads the files that go with a message, and saves those that an agent made."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

from agentserve.cli.terminal import CliError, UsageError, note
from agentserve.sdk.files import File, plain_name

Attach = Annotated[
    list[str] | None,
    Option("--attach", "-a", metavar="PATH", help="Send a picture or a document. May be repeated."),
]
SaveTo = Annotated[
    Path | None,
    Option("--save", metavar="FOLDER", file_okay=False, help="Save the files that tools make."),
]


def read_files(paths: Iterable[str]) -> list[File]:
    files = []
    for path in paths:
        try:
            files.append(File(Path(path).expanduser()))
        except OSError as error:
            raise UsageError(f"Cannot attach {path}: {error.strerror}.") from None
    return files


def save_file(name: str, data: bytes, folder: Path) -> Path:
    """Nothing is overwritten: a name that is taken gets a number."""
    # A model may have chosen the name, and a file such as .bashrc would be run unasked.
    wanted = Path(plain_name(name).lstrip(".") or "file")
    numbered = (f"{wanted.stem}-{number}{wanted.suffix}" for number in itertools.count(2))
    try:
        folder = folder.expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        paths = (folder / each for each in itertools.chain([wanted.name], numbered))
        path = next(each for each in paths if not (each.exists() or each.is_symlink()))
        with path.open("xb") as target:
            target.write(data)
    except OSError as error:
        raise CliError(f"Cannot save {name} in {folder}: {error.strerror}.") from None
    note(f"[saved] {path}")
    return path
