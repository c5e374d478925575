"""The templates of `init`: the folders of examples/, which the wheel carries inside the package."""

import re
from collections.abc import Iterator
from pathlib import Path

from agentserve.cli.terminal import UsageError
from agentserve.text.error_hints import nearest
from agentserve.text.text_files import decode_text

README = "README.md"

_package = Path(__file__).parents[2]
FOLDER = _package / "examples" if (_package / "examples").is_dir() else _package.parent / "examples"


def names() -> list[str]:
    return sorted(readme.parent.name for readme in FOLDER.glob(f"*/{README}"))


def summary(name: str) -> str:
    """The first sentence below the README's title."""
    _title, _, body = decode_text((FOLDER / name / README).read_bytes()).strip().partition("\n")
    paragraph = " ".join(body.strip().partition("\n\n")[0].split())
    return re.split(r"(?<=\.) ", paragraph, maxsplit=1)[0]


def files(name: str) -> dict[str, bytes]:
    """A template's files, by their paths inside it."""
    if name not in (known := names()):
        guess = f" Did you mean {match!r}?" if (match := nearest(name, known)) else ""
        raise UsageError(
            f"There is no template {name!r}.{guess}\nThe templates are: {', '.join(known)}. "
            "`agentserve init --list-templates` says what each does."
        )
    root = FOLDER / name
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in _sources(root)}


def _sources(folder: Path) -> Iterator[Path]:
    """What is hidden, or a database, was left by running the template in a checkout, or by pip."""
    for path in sorted(folder.iterdir()):
        is_left = path.name.startswith((".", "__pycache__")) or path.suffix == ".sqlite3"
        if path.name == ".env.example" or not is_left:
            yield from _sources(path) if path.is_dir() else [path]
