"""The files that `init` writes."""

import errno
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from agentserve.cli.terminal import CliError
from agentserve.loader.coding_assistant_files import BEGIN, END, GUIDE
from agentserve.text.text_files import NotTextError, decode_text

_FILES = {
    "agent/instructions.md": """\
You are a helpful assistant. Answer briefly.

When asked how many words a text has, call `count_words` and report its result.
""",
    "agent/agent.py": """\
from agentserve import Agent

agent = Agent(
    # With no model named: AGENTSERVE_MODEL, else OpenAI or Anthropic by its key, else a local one.
    # model="anthropic:MODEL-ID",
    # Built-in tools, such as "read", "grep" or "ask". Each file in tools/ is added to them.
    tools=[],
)
""",
    "agent/tools/count_words.py": '''\
from agentserve import tool


@tool(effect="read")
def count_words(text: str) -> dict:
    """Count the words in a text."""
    return {"words": len(text.split())}
''',
    "evals/words.py": '''\
from agentserve import Trial, case


@case(tags=["smoke"])
async def counts(t: Trial) -> None:
    """It counts with its tool. Run this with `agentserve eval`."""
    await t.send("How many words does this text have? red green blue")
    t.succeeded()
    t.called_tool("count_words", output={"words": 3})
    assert "3" in t.reply or "three" in t.reply.lower()
''',
}
STARTER = {name: text.encode() for name, text in _FILES.items()}
_IGNORED = (".agentserve/", ".env", ".env.local", "__pycache__/")
_GUIDE = f"""\
{BEGIN}
# Working on this agent

This folder is an agentserve agent. In `agent/`, the Markdown tells the model what to do, and the
Python enforces the rules that must never be broken. The cases in `evals/` check the agent.

- Read the skill `agentserve` first. It says which file, page or other skill each task needs.
  Run `agentserve install-skills` if it is not in `.agents/skills/` or `.claude/skills/`.
- Search the manual with `agentserve docs --search WORDS` before you build something. Customer
  sign-in, a chat widget, attachments, document search, REST APIs and approvals are built in.
- After a change, run `agentserve validate`, then `agentserve eval`, which calls the model.
{END}
"""


def write(folder: Path, files: Mapping[str, bytes] = STARTER) -> list[str]:
    """Create an agent in `folder`, and return the names of the files written or added to.

    An existing agent is refused. Any other file that is there stays: the folder may have evals
    before it has an agent, and a new repository often has a .gitignore and an AGENTS.md.
    """
    _check_destination(folder, files)
    (folder / "agent").mkdir(parents=True)
    written = [name for name in files if not os.path.lexists(folder / name)]
    for name in written:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(files[name])
    ignored = _read(folder / ".gitignore").splitlines()
    wanted = (*_IGNORED, "db.sqlite3") if "manage.py" in files else _IGNORED
    if missing := [line for line in wanted if line not in ignored]:
        _append(folder / ".gitignore", missing)
        written.append(".gitignore")
    if BEGIN not in (guide := _read(folder / GUIDE)):
        _append(folder / GUIDE, (f"\n{_GUIDE}" if guide else _GUIDE).splitlines())
        written.append(GUIDE)
    return list(dict.fromkeys(written))


def _check_destination(folder: Path, names: Iterable[str]) -> None:
    """Refuse before the first write, so that no half of an agent blocks the next try."""
    folders = sorted({folder / parent for name in names for parent in Path(name).parents})
    blocked = [path for path in folders if os.path.lexists(path) and not path.is_dir()]
    blocked += [path for path in (folder / ".gitignore", folder / GUIDE) if path.is_dir()]
    if blocked:
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(blocked[0]))
    for name in (".gitignore", GUIDE):
        _read(folder / name)


def _read(path: Path) -> str:
    try:
        return decode_text(path.read_bytes()) if path.exists() else ""
    except NotTextError as error:
        raise CliError(f"{error.about(path)} Nothing was changed.") from None


def _append(path: Path, lines: list[str]) -> None:
    present = _read(path)
    if present and not present.endswith("\n"):
        lines = ["", *lines]
    ending = "\r\n" if present and b"\r\n" in path.read_bytes() else "\n"
    with path.open("ab") as file:
        file.write("".join(line + ending for line in lines).encode())


def no_agent(folder: Path) -> str:
    here = folder.resolve()
    for above in here.parents:
        if any(above.glob("agent/instructions*")):
            return f"There is no agent in {here}. Go up to {above}, or name that with --dir."
    return (
        f"There is no agent in {here}: neither it nor a folder in it has agent/. "
        "Name another with --dir, or create one with `agentserve init PATH`."
    )
