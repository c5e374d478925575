"""Finds the code in Markdown, and puts command lines through the real parser."""

import re
import shlex
from dataclasses import dataclass
from functools import cache
from itertools import groupby, takewhile
from pathlib import Path

from django.core.management import get_commands, load_command_class
from markdown_it import MarkdownIt
from typer.main import get_command

from agentserve.cli import app

ROOT = Path(__file__).parents[2]
SKILLS = sorted(ROOT.glob("agentserve/skills/*/SKILL.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
SHELLS = ("sh", "bash", "console")


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def blocks(path):
    tokens = MarkdownIt().disable("inline").parse(path.read_text(encoding="utf-8"))
    page = path.relative_to(ROOT).as_posix()
    return [Block(page, t.map[0] + 1, t.info, t.content) for t in tokens if t.type == "fence"]


def spans(text):
    """The code that stands inside sentences and tables."""
    return re.findall(r"`([^`]+)`", re.sub(r"(?s)```.*?```", "", text))


def commands(script, prompted=False):
    """The arguments of each `agentserve` command in a script."""
    for line in script.replace("\\\n", " ").splitlines():
        if "agentserve " not in line or (prompted and not line.startswith("$ ")):
            continue
        words = shlex.shlex(line.removeprefix("$ "), posix=True, punctuation_chars=True)
        words.whitespace_split, words.commenters = True, ""
        plain = takewhile(lambda word: word != "#", words)
        for _, group in groupby(plain, lambda word: bool(re.fullmatch(r"[();<>|&]+", word))):
            command = list(group)
            while command and re.match(r"\w+=", command[0]):
                del command[0]
            if command and command[0].rpartition("/")[2] == "agentserve":
                yield command[1:]


@cache
def _parser():
    """The real command tree, in which a command only returns what it was given."""
    root = get_command(app)
    for command in every_command(root):
        if not hasattr(command, "commands"):
            command.invoke = lambda ctx: ctx
        for parameter in command.params:
            # A page names the reader's files, which are not here.
            parameter.type_descriptor.parameter_info.exists = False
            if parameter.type_descriptor.file_annotation:
                parameter.process_value = lambda ctx, value: value
    return root


def every_command(command=None):
    command = command or _parser()
    yield command
    for each in getattr(command, "commands", {}).values():
        yield from every_command(each)


def parse(arguments):
    """Raise what the command line would refuse these with. Nothing runs."""
    ctx = _parser().main(arguments, "agentserve", standalone_mode=False)
    if arguments[0] == "manage" and getattr(ctx, "args", None):
        name, *rest = ctx.args
        load_command_class(get_commands()[name], name).create_parser("", name).parse_args(rest)
