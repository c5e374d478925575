import asyncio
import os
import re

import pytest

from agentserve import Context
from agentserve.harness.calls.execution import run_tool
from agentserve.harness.tools.builtins import BUILTINS, tool_names
from agentserve.harness.workspace import visibility
from agentserve.harness.workspace.writes import write_files
from agentserve.sdk.agent import BUILTIN_TOOLS


@pytest.fixture
def root(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def call(root, tmp_path):
    def call(name, *, status="completed", **input):
        ctx = Context(workspace=root, hidden=[tmp_path, root / "state"])
        tool = BUILTINS[name]
        outcome = asyncio.run(run_tool(tool, tool.validate(input), ctx, max_output=100_000))
        assert outcome.status == status, outcome.output
        return outcome.output

    return call


@pytest.fixture
def forbidden(root, tmp_path):
    write_files(tmp_path, {"outside/a": "needle"})
    write_files(root, dict.fromkeys([".env", "sub/.ENV.local", "state/db", "sub/ok"], "needle"))
    links = {"out": "../outside", "link": "../outside/a", "alias": ".env", "loop": "loop"}
    for link, target in links.items():
        (root / link).symlink_to(target)


def test_every_name_that_an_agent_may_list_exists():
    assert list(BUILTINS) == [name for each in BUILTIN_TOOLS for name in tool_names(each)]


@pytest.mark.parametrize(
    "path",
    [
        *["../outside/a", "out/a", "out/new", "link", "loop/../link"],
        *[".env", ".env.new", "sub/.ENV.local", "alias", "state/db", "sub/../state/db"],
    ],
)
def test_no_tool_reaches_outside_or_into_private_files(call, root, forbidden, path):
    for name, input in [
        ("read", {}),
        ("ls", {}),
        ("glob", {"pattern": "*"}),
        ("grep", {"pattern": "needle"}),
        ("edit", {"new_text": "changed"}),
    ]:
        output = call(name, path=path, status="failed", **input)
        assert re.search("outside the workspace|is private|symbolic links", output)


def test_listings_leave_out_what_may_not_be_read(call, forbidden):
    assert call("ls") == "sub/"
    assert call("glob", pattern="**/*") == "sub/ok"
    assert call("grep", pattern="needle") == "sub/ok:1:needle"


def test_a_link_inside_the_workspace_works(call, root):
    (root / "a").write_text("text")
    (root / "b").symlink_to("a")
    call("edit", path="b", old_text="text", new_text="new")
    assert call("read", path=str(root / "a")) == "1\tnew"


def test_read_pages_by_line(call, root):
    (root / "a").write_bytes("\ufeffone\r\ntwo\u2028too\r\nthree".encode())
    assert call("read", path="a", limit=2) == (
        "1\tone\n2\ttwo\u2028too\n[More follows. Continue with offset=3]"
    )
    assert call("read", path="a", offset=3) == "3\tthree"
    assert "has 3 lines" in call("read", path="a", offset=4, status="failed")


def test_following_reads_hints_gives_the_whole_file(call, root):
    lines = ["short", "".join(map(str, range(200_000))), *map(str, range(3000))]
    (root / "a").write_text("\n".join(lines))
    seen, where = {}, {}
    while where is not None:
        page = call("read", path="a", **where)
        assert len(page) < 41_000
        for number, text in re.findall(r"^(\d+)\t(.*)", page, re.MULTILINE):
            seen[number] = seen.get(number, "") + text
        where = dict(re.findall(r"(offset|column)=(\d+)", page)) or None
    assert list(seen.values()) == lines


def test_what_is_not_a_text_file_is_said_so(call, root):
    os.mkfifo(root / "pipe")
    with (root / "huge").open("wb") as file:
        file.truncate(2**31)
    for name, input in [("read", {}), ("grep", {"pattern": "a"}), ("edit", {"new_text": ""})]:
        assert "not a regular file" in call(name, path="pipe", status="failed", **input)
        assert "binary file of 2147483648" in call(name, path="huge", status="failed", **input)
    assert call("grep", pattern="a") == "No matches.\n[Binary or unreadable files skipped: 1]"
    assert call("read", path="nope", status="failed") == "nope: No such file or directory."
    assert "Use ls" in call("read", path=".", status="failed")


def test_listings_page(call, root):
    for number in range(205):
        (root / f"{number:03}").write_text("x")
    for name, input in [("ls", {}), ("glob", {"pattern": "*"}), ("grep", {"pattern": "x"})]:
        assert call(name, **input).endswith("Continue with offset=201]")
        rest = call(name, offset=201, **input).split("\n")
        assert [row[:3] for row in rest] == ["200", "201", "202", "203", "204"]


def test_glob_and_grep_choose_files_by_pattern(call, root):
    write_files(root, {"a.py": "Hit", "b.md": "hit", "src/c.py": "x\r\nhit\r\n", ".git/d.py": ""})
    assert call("glob", pattern="*.{py,md}") == "a.py\nb.md"
    assert call("glob", pattern="**/*.py") == "a.py\nsrc/c.py"
    assert call("glob", pattern="*", path="src") == "src/c.py"
    assert call("grep", pattern="hit$", glob="*.py", ignore_case=True) == (
        "a.py:1:Hit\nsrc/c.py:2:hit"
    )


def test_grep_shows_the_matching_part_of_a_long_line(call, root):
    (root / "a").write_text("x" * 9000 + "needle" + "x" * 9000)
    output = call("grep", pattern="needle")
    assert "needle" in output
    assert len(output) < 500


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(a|aa)+$", "ran out of time"),
        ("(a{2000}){2000}", "repeats too much"),
        ("(?R)", "not a valid"),
        ("(", "not a valid"),
    ],
)
def test_a_pathological_pattern_ends_by_itself(call, root, monkeypatch, pattern, message):
    monkeypatch.setattr(visibility, "SEARCH_SECONDS", 0.2)
    (root / "a").write_text("a" * 80 + "!")
    assert message in call("grep", pattern=pattern, status="failed")


def test_edit_creates_and_replaces(call, root):
    call("edit", path="new/a", new_text="x x")
    assert "2 times" in call("edit", path="new/a", old_text="x", new_text="y", status="failed")
    assert "not in" in call("edit", path="new/a", old_text="z", new_text="y", status="failed")
    call("edit", path="new/a", old_text="x", new_text=r"\1", replace_all=True)
    assert (root / "new/a").read_text() == r"\1 \1"
    assert call("edit", path="new/a", new_text="") == "Replaced the whole of new/a."
    assert call("read", path="new/a") == "new/a is empty."


def test_edit_keeps_line_endings_other_bytes_and_mode(call, root):
    (root / "a").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\ncaf\xe9\r\n")
    (root / "a").chmod(0o755)
    call("edit", path="a", old_text="one\ntwo", new_text="1\n2\n3")
    assert (root / "a").read_bytes() == b"\xef\xbb\xbf1\r\n2\r\n3\r\ncaf\xe9\r\n"
    assert (root / "a").stat().st_mode & 0o777 == 0o755
