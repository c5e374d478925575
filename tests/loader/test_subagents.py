import pytest

from agentserve.harness.tools.task import TaskTool
from agentserve.loader import LoadError, load

TOOL = "from agentserve import tool\n{}\n@tool\ndef peek():\n  'Peek.'\n  return WORD"


def subagent(path, settings="", **files):
    folder = "".join(f"subagents/{name}/" for name in path.split("/"))
    own = {"instructions.md": f"Be {path}.", "agent.toml": f'description = "Helps."\n{settings}'}
    return {folder + name: content for name, content in (own | files).items()}


def problems(path):
    with pytest.raises(LoadError) as caught:
        load(path)
    return [str(problem) for problem in caught.value.problems]


def test_task_is_offered_only_with_subagents_and_names_them(folder):
    assert "task" not in load(folder(slug="alone")).tools
    project = load(folder(subagent("a") | subagent("b-2") | subagent("a/c")))
    assert project.tools["task"].schema["properties"]["subagent"]["enum"] == ["a", "b-2"]
    assert project.descend("a/c").instructions == "Be a/c." and project.descend("a/d") is None
    assert "task" in project.descend("a").tools and "task" not in project.descend("a/c").tools
    assert [each["id"] for each in project.describe()["subagents"]] == ["a", "b-2"]


def test_a_subagent_takes_its_parents_model_and_egress_unless_it_has_its_own(folder):
    top = 'model = "chat:big"\negress_domains = ["a.test"]\napprove_tools = ["task"]'
    own = 'model = "chat:small"\negress_domains = []\nsecrets = ["ONLY_BELOW"]'
    project = load(folder({"agent.toml": top} | subagent("a") | subagent("b", own)))
    a, b = project.subagents.values()
    assert (a.model.id, a.agent.egress_domains) == ("chat:big", ["a.test"])
    assert (b.model.id, b.agent.egress_domains) == ("chat:small", [])
    assert project.missing_secrets == ["ONLY_BELOW"]
    assert isinstance(project.tools["task"], TaskTool) and project.tools["task"].needs_approval


def test_a_subagent_imports_its_own_lib_and_its_parents(folder):
    own = {"tools/peek.py": TOOL.format("from ..lib.x import WORD"), "lib/x.py": "WORD = 'own'"}
    above = {"tools/peek.py": TOOL.format("from ....lib.x import WORD")}
    files = {"lib/x.py": "WORD = 'top'"} | subagent("a", **own) | subagent("b-c", **above)
    assert [each.tools["peek"]() for each in load(folder(files)).subagents.values()] == [
        "own",
        "top",
    ]


def test_problems_name_the_subagents_own_files(folder):
    files = {
        "subagents/bare/instructions.md": "Hi.",
        **subagent("a b"),
        **subagent(
            "broken", "tools = ['reed']", **{"tools/x.py": "\n1 / 0", "instructions.md": None}
        ),
        **{k: v for path in ("d", "d/e", "d/e/f", "d/e/f/g") for k, v in subagent(path).items()},
    }
    found = problems(folder(files))
    assert [problem.partition(": ")[0].removeprefix("agent/subagents/") for problem in found] == [
        "a b/",
        "bare/agent.toml",
        "broken/agent.toml:2",
        "broken/instructions.md",
        "broken/tools/x.py:2",
        "d/subagents/e/subagents/f/subagents/g/",
    ]
    assert "needs description" in found[1] and "at most 3 deep" in found[5]


def test_what_has_no_effect_gets_a_warning(folder):
    files = {"agent.toml": "tools = []", "subagents/loose.md": "Hi."}
    project = load(folder(files | subagent("a", "max_running_turns = 2", **{"tool/x.py": ""})))
    assert [str(warning).partition(": ")[0] for warning in project.warnings] == [
        "agent/subagents/a/tool/",
        "agent/subagents/a/agent.toml",
        "agent/subagents/loose.md",
        "agent/agent.toml",
    ]


def test_files_saved_on_windows_read_the_same(folder):
    files = {
        k: b"\xef\xbb\xbf" + (v + "\n").replace("\n", "\r\n").encode()
        for k, v in subagent("a").items()
    }
    loaded = load(folder(files)).subagents["a"]
    assert (loaded.instructions, loaded.agent.description) == ("Be a.", "Helps.")
