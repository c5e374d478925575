import pytest

from agentserve.loader import LoadError, find_agents, load

IMPORT = "from agentserve import tool\n"


def problems(root):
    with pytest.raises(LoadError) as caught:
        load(root)
    return [str(problem) for problem in caught.value.problems]


@pytest.mark.parametrize(
    ("source", "line", "message"),
    [
        ("\ndef broken(:", 2, "SyntaxError"),
        ("\n\n1 / 0", 3, "ZeroDivisionError"),
        ("raise SystemExit(2)", 1, "SystemExit"),
        ("import not_installed", 1, "install it"),
        ("from lib.x import y", 1, "relatively"),
        ("from ..lib.x import y", 1, "No module named 'agent.lib'"),
        ("from agentserve import Contxt", 1, "did you mean 'Context'"),
        ("def a(): ...", 1, "defines no tool"),
        (IMPORT + "@tool\ndef a(): ...\n@tool\ndef b(): ...", 4, "several tools (a, b)"),
        (IMPORT + "@tool(\n  efect='read')\ndef a(): ...", 3, "did you mean 'effect'"),
        (IMPORT + "@tool('read')\ndef a(): ...", 2, "by keyword"),
        (IMPORT + "@tool(time_args=['untl'])\ndef a(until): ...", 2, "did you mean 'until'"),
        (IMPORT + "@tool\ndef a(*rest): ...", 2, "'rest'"),
        (IMPORT + "@tool\ndef a(x: 'Nope'): ...", 2, "'Nope' is not defined"),
        (IMPORT + "@tool\ndef a(x: memoryview): ...", 2, "'x': its type has no JSON form"),
        (IMPORT + "@tool\ndef a(): yield", 2, "cannot yield"),
    ],
)
def test_a_broken_tool_is_reported_with_file_and_line(folder, source, line, message):
    [problem] = problems(folder({"tools/a.py": source}))
    assert problem.startswith(f"agent/tools/a.py:{line}: ")
    assert message in problem


@pytest.mark.parametrize(
    ("files", "start"),
    [
        ({"instructions.md": None}, "agent/instructions.md: is missing"),
        ({"instructions.md": " \n"}, "agent/instructions.md: is empty"),
        ({"instructions.md": b"ok\ncaf\xe9"}, "agent/instructions.md:2: is not UTF-8"),
        ({"instructions.md": "ok".encode("utf-16-le")}, "agent/instructions.md:1: contains a NUL"),
        ({"instructions/a.md": "x"}, "agent/instructions.md: keep only one"),
        ({"instructions.md": None, "instructions.py": ""}, "agent/instructions.py:1: must define"),
        ({"agent.py": "agent = 1"}, "agent/agent.py:1: must define"),
        ({"agent.toml": "\nname = Bob\n"}, "agent/agent.toml:2: is not valid TOML"),
        ({"agent.toml": "[limits]\n\nstep = 1"}, "agent/agent.toml:3: limits.step: unknown field"),
        ({"agent.toml": "[model]\nself = 1\nid='local:'"}, "agent/agent.toml:2: model.self: unk"),
        ({"tools/a.b.py": ""}, "agent/tools/a.b.py: the file's name"),
        ({"../.env": "AGENTSERVE_MODEL=gpt"}, "AGENTSERVE_MODEL: write the model"),
    ],
)
def test_a_broken_file_is_reported_with_its_cause(folder, files, start):
    [problem] = problems(folder(files))
    assert problem.startswith(start)


def test_every_problem_is_reported_at_once_and_once_only(folder):
    files = {
        "agent.py": "from agentserve import Agent\nagent = Agent(\n modle='x',\n tools=['raed'])",
        "lib/shared.py": "\nundefined",
        "tools/a.py": "from ..lib import shared",
        "tools/b.py": "from ..lib import shared",
    }
    found = problems(folder(files, "admin"))
    assert sorted(problem.split(": ")[0] for problem in found) == [
        ".",
        "agent/agent.py:3",
        "agent/agent.py:4",
        "agent/lib/shared.py:2",
    ]
    assert "reserved" in found[0]


def test_a_no_break_space_that_breaks_toml_is_named(folder):
    assert "line 1 has a no-break space" in problems(folder({"agent.toml": "name =\xa0'Bob'"}))[0]


def test_a_folder_that_is_no_agent_is_said_so(folder, tmp_path):
    assert "not an agent folder" in problems(tmp_path)[0]
    assert "rename the folder" in problems(folder(slug="my agent"))[0]
    assert load(folder(slug="my agent"), "mine").slug == "mine"
    with pytest.raises(LoadError, match="No such file"):
        find_agents(tmp_path / "nope")


@pytest.mark.parametrize("name", ["../.env.txt", ".env"])
def test_keys_in_the_wrong_file_get_a_warning(folder, name):
    (warning,) = load(folder({name: "DEMO_KEY=1"})).warnings
    assert "a file named .env, beside agent/" in str(warning)


def test_what_is_ignored_or_replaced_gets_a_warning(folder):
    files = {
        "evals/a.py": "",
        "tool/a.py": "",
        "../channels/a.py": "",
        "../.env": "A=1\n\nhunter2 oops\nB=2",
        "tools/_skipped.py": "1 / 0",
        "tools/notes.txt": "",
        "tools/read.py": IMPORT + "@tool\ndef read():\n  'Mine.'",
    }
    project = load(folder(files))
    assert [str(warning) for warning in project.warnings] == [
        "agent/evals/: ignored: evals/ belongs beside agent/, not inside it",
        "agent/tool/: ignored: did you mean 'tools/'?",
        "channels/: ignored: if it is the agent's, move it to agent/channels/",
        ".env:3: ignored: expected NAME=value, with any quote closed",
        "agent/tools/notes.txt: ignored: only .py files directly in agent/tools/ count",
        "agent/tools/read.py:2: replaces the built-in tool read",
    ]
    assert (project.tools["read"].builtin, project.env["B"]) == (False, "2")
