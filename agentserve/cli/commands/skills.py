"""`install-skills`: copies the package's skills to where coding assistants look for them."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from agentserve.cli.options import Json
from agentserve.cli.terminal import CliError, UsageError, note, say_json, say_table
from agentserve.harness.tools.skills import MAIN_FILE
from agentserve.harness.workspace.writes import real_path, replace_file
from agentserve.loader.coding_assistant_files import AGENTS_SKILLS, CLAUDE_SKILLS, STAMP, STAMPED
from agentserve.text.error_hints import hint
from agentserve.text.text_files import decode_text

SHIPPED = Path(__file__).parents[2] / "skills"
_FOLDERS = {"claude": CLAUDE_SKILLS, "codex": AGENTS_SKILLS, "cursor": AGENTS_SKILLS}


def install_skills(
    folder: Annotated[
        Path | None,
        Option(
            "--dir",
            metavar="PATH",
            exists=True,
            file_okay=False,
            help="The folder that you open in the assistant; by default this one.",
        ),
    ] = None,
    user: Annotated[
        bool, Option("--user", help="Install in your home folder, for every project.")
    ] = False,
    assistants: Annotated[
        list[str] | None,
        Option("--for", metavar="NAME", help="claude, codex or cursor; by default all. Repeats."),
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Replace edited skills too, and your own of the same names.")
    ] = False,
    json: Json = False,
) -> None:
    """Install or update the skills that teach a coding assistant agentserve.

    They go to .claude/skills/ for Claude Code, and to .agents/skills/ for Codex and Cursor. A file
    that you wrote or edited is kept. No agent is ever given these skills.
    """
    if user and folder:
        raise UsageError("--user and --dir each say where to install. Give only one.")
    names = [name.lower() for name in assistants or _FOLDERS]
    for name in names:
        if name not in _FOLDERS:
            raise UsageError(f"--for: {name!r} is not a known assistant; {hint(name, _FOLDERS)}")
    root = Path.home() if user else folder or Path()
    outcomes: dict[Path, str] = {}
    for place in sorted({root / _FOLDERS[name] for name in names}):
        try:
            outcomes.update(_update(place, force))
        except OSError as error:
            advice = "Check its rights, or choose another place with --dir or --user."
            raise CliError(f"Cannot install in {place}: {error.strerror}. {advice}") from None
    if json:
        say_json({"skills": [{"path": str(p), "status": said} for p, said in outcomes.items()]})
    else:
        say_table(("Status", "Skill"), ((said, path) for path, said in outcomes.items()))
    if "kept" in outcomes.values():
        note("\nWhat is kept is your own, or was edited. --force replaces it.")


def _update(place: Path, force: bool) -> Iterator[tuple[Path, str]]:
    shipped = {path.parent.name: path for path in sorted(SHIPPED.glob(f"*/{MAIN_FILE}"))}
    for name, source in shipped.items():
        target = place / name / MAIN_FILE
        yield target, _install(source.read_text(encoding="utf-8"), target, force)
    for retired in sorted(place.glob(f"agentserve*/{MAIN_FILE}")):
        if retired.parent.name not in shipped and _unedited_stamp(retired):
            retired.unlink()
            with suppress(OSError):  # It holds other files.
                retired.parent.rmdir()
            yield retired, "removed"


def _install(text: str, target: Path, force: bool) -> str:
    status = "installed"
    if os.path.lexists(target):
        stamp = _unedited_stamp(target)
        if stamp == _digest(text):
            return "current"
        if not (stamp or force):
            return "kept"
        status = "updated" if stamp else "replaced"
    stamped = f"{text}\n{STAMP.format(_digest(text))}\n"
    # Only the folder's links are followed: a linked file is replaced, and its target stays.
    replace_file(real_path(target.parent) / target.name, stamped.encode())
    return status


def _unedited_stamp(path: Path) -> str | None:
    """The digest that a file was installed with, if it still has that text."""
    if not path.is_file():
        return None
    text = decode_text(path.read_bytes(), "replace")
    found = STAMPED.search(text)
    return found[1] if found and found[1] == _digest(STAMPED.sub("", text)) else None


def _digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode()).hexdigest()[:16]
