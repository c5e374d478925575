"""The code in the README, the manual and the skills runs. A test's name says how far.

| A block | Is |
|---|---|
| Listed in `ONLY_COMPILED` | Compiled, and its imports are run |
| A file: its first line has a comment with the path, or `PLACES` knows it | Loaded by the loader |
| Any other Python | Executed, with its `test_` functions |
| Python in the Django tutorial | Followed, by test_django_shop.py |
| Shell | Parsed by the CLI, for each `agentserve` command in it |

Python with no import at all is an excerpt, and gets `from agentserve import *`.
"""

import ast
import builtins
import json
import re
import symtable

import pytest

import agentserve
from agentserve.harness.sandbox import bubblewrap
from agentserve.loader import load
from agentserve.loader.evals.suite import load_evals
from tests.apis.shop_api import DOCUMENT
from tests.docs.code_blocks import PAGES, ROOT, SHELLS, SKILLS, blocks, commands, parse

# By page and a piece of the block, with the reason.
ONLY_COMPILED = {
    ("docs/guides/agents/authoring.md", "from .lib.answers"): "lines of two files",
    ("docs/reference/cli.md", "agentserve.serve("): "starts a server",
    ("docs/guides/agents/cloud.md", "await ctx.send("): "a line of a handler",
    ("docs/guides/agents/django.md", "django=Django("): "needs a Django project",
    ("docs/guides/testing/evals.md", "t.asked_approval("): "lines of a case",
    ("docs/guides/integrations/mcp-endpoint.md", "async with Client("): "needs a server",
    ("docs/guides/testing/testing.md", "subprocess.check_output("): "starts a server",
}
PLACES = {
    r"^agent = ": "agent/agent.py",
    r"^@tool": "agent/tools/example.py",
    r"^@schedule": "agent/schedules/example.py",
    r"^experiment = ": "agent/ab/example.py",
    r"^@case": "evals/example.py",
}
# What the pages leave to the reader.
GIVEN = {
    "agent/instructions.md": "Be brief.",
    "agent/lib/billing.py": "def refund(order, cents, idempotency_key): ...",
    "fixtures/claims.csv": "photo\nfixtures/dent.jpg\n",
    "fixtures/temperatures.csv": "question,answer\nWhat is 20 °C?,68\n",
}
# HTML, CSS and JavaScript are for a page, and these tests need only Python.
NOT_CODE = ("", "text", "markdown", "json", "yaml", "ini", "html", "css", "js")

BLOCKS = [block for path in (*PAGES, *SKILLS) for block in blocks(path)]


def excuses(block):
    return [key for key in ONLY_COMPILED if key[0] == block.page and key[1] in block.text]


def named_file(block):
    first = block.text.partition("\n")[0]
    found = re.search(r"# (?:\S+/)??((?:agent|evals)/\S+\.(?:py|toml))", first)
    return found and found[1]


def file_of(block):
    if named := named_file(block):
        return named
    if block.language == "toml":
        return "agent/agent.toml"
    return next((file for sign, file in PLACES.items() if re.search(sign, block.text, re.M)), None)


def treatment(block):
    if block.language in SHELLS:
        return "parsed"
    if block.language not in ("python", "toml"):
        return "prose" if block.language in NOT_CODE else "unknown"
    if block.page == "docs/tutorials/django-shop.md":
        return "followed"
    return "compiled" if excuses(block) else "loaded" if file_of(block) else "executed"


def each_block(kind):
    return pytest.mark.parametrize("block", [b for b in BLOCKS if treatment(b) == kind], ids=str)


def source(block):
    excerpt = block.language == "python" and not re.search(r"^(from|import) ", block.text, re.M)
    return f"from agentserve import {', '.join(agentserve.__all__)}\n" * excerpt + block.text


def undefined_names(block):
    """Running a file does not enter its functions, where a name can be missing too."""
    top = symtable.symtable(source(block), str(block), "exec")
    tables, used = [top], set()
    for table in tables:
        tables += table.get_children()
        used |= {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    bound = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    return used - bound - set(dir(builtins)) - {"__file__"}


def folder_for(block):
    """The block, among the files that its page has named before it."""
    secrets = sorted(set(re.findall(r"\$\{(\w+)\}", "".join(b.text for b in BLOCKS))))
    files = GIVEN | {"agent/agent.toml": f"secrets = {secrets}"}
    if block.page == "docs/guides/integrations/rest-apis.md":
        paths = {path: item for path, item in DOCUMENT["paths"].items() if path != "/odd"}
        files["agent/apis/shop.openapi.json"] = json.dumps(DOCUMENT | {"paths": paths})
    earlier = [b for b in BLOCKS if b.page == block.page and b.line < block.line and named_file(b)]
    for each in (*earlier, block):
        stem = file_of(each).rpartition(".")[0]
        files = {name: text for name, text in files.items() if name.rpartition(".")[0] != stem}
        files[file_of(each)] = source(each)
        if subagent := re.match(r"agent/subagents/[^/]+", stem):
            files[f"{subagent[0]}/instructions.md"] = "Be brief."
    return files


@each_block("loaded")
def test_a_file_is_loaded(block, tmp_path, monkeypatch):
    # Whether this machine can sandbox a command says nothing about the page.
    monkeypatch.setattr(bubblewrap, "fault", lambda sandboxed: None)
    root = tmp_path / "example"
    for name, text in folder_for(block).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")

    if file_of(block).startswith("evals/"):
        with load_evals(root) as suite:
            assert suite.cases or block.language == "toml"
    else:
        project = load(root)
        about_the_machine = re.compile("is not set|`otel` extra")
        assert [str(w) for w in project.warnings if not about_the_machine.search(w.message)] == []
    assert block.language == "toml" or undefined_names(block) == set()


@each_block("executed")
def test_a_script_is_executed(block, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(compile(source(block), str(block), "exec"), names)
    for name, value in list(names.items()):
        if name.startswith("test_"):
            value()
    assert not undefined_names(block)


@each_block("compiled")
def test_an_excused_block_is_only_compiled(block):
    compile(block.text, str(block), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    for node in ast.walk(ast.parse(block.text)):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            exec(ast.unparse(node), {})


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param(arguments, id=f"{block} {' '.join(arguments[:1])}")
        for block in BLOCKS
        if treatment(block) == "parsed"
        for arguments in commands(block.text, prompted=block.language == "console")
    ],
)
def test_a_command_is_parsed(arguments):
    parse(arguments)


def test_no_block_escapes_and_no_excuse_is_left_over():
    assert [f"{b} is {b.language}" for b in BLOCKS if treatment(b) == "unknown"] == []
    assert sorted(key for block in BLOCKS for key in excuses(block)) == sorted(ONLY_COMPILED)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("A=1 agentserve serve --prot 1  # It's wrong.", "--prot"),
        ("cd a && agentserve eval --repeat many", "integer"),
        ("T=$(agentserve manage create_token a --scopes chat)", "--scope"),
        ("true | .venv/bin/agentserve slack \\\n  manifesto > file", "manifesto"),
    ],
)
def test_a_wrong_command_is_caught(line, cause):
    (arguments,) = commands(line)
    with pytest.raises(Exception) as raised:
        parse(arguments)
    assert cause in str(raised.value)
