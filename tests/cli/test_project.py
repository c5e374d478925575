import re
import sys
from importlib.metadata import version

import pytest

from tests.cli.shell import agentserve, printed, write_shop


def test_init_makes_an_agent_that_validates_and_has_a_tool(tmp_path):
    agentserve("init", "new/helper", cwd=tmp_path)
    folder = tmp_path / "new" / "helper"

    assert agentserve("validate", cwd=folder).stdout == "helper: ok\n"
    described = printed(agentserve("info", "--json", cwd=folder))
    assert [tool["name"] for tool in described["tools"]] == ["count_words"]
    assert {".agentserve/", ".env"} <= set((folder / ".gitignore").read_text().split())


def test_init_overwrites_nothing(tmp_path):
    folder = tmp_path / "helper"
    folder.mkdir()
    (folder / ".gitignore").write_text(".env\nbuild/")
    agentserve("init", ".", cwd=folder)
    (folder / "agent" / "instructions.md").write_text("Mine.")

    assert "already exists" in agentserve("init", folder, code=1).stderr
    assert (folder / "agent" / "instructions.md").read_text() == "Mine."
    assert (folder / ".gitignore").read_text().startswith(".env\nbuild/\n.agentserve/\n.env.local")


@pytest.mark.parametrize(("name", "cause"), [("my agent", "letters"), ("admin", "reserved")])
def test_init_refuses_a_name_that_cannot_be_a_slug(tmp_path, name, cause):
    assert cause in agentserve("init", tmp_path / name, code=2).stderr
    assert not list(tmp_path.iterdir())


def test_validate_reports_every_problem_of_every_agent_with_its_place(tmp_path):
    write_shop(tmp_path / "good", **{"instructions.txt": "Misnamed."})
    write_shop(tmp_path / "bad", **{"tools/a.py": "\ndef (:\n", "tools/b.py": "print('hi'); 1/0"})

    report = agentserve("validate", cwd=tmp_path, code=1).stdout
    assert "bad/agent/tools/a.py:2: error: " in report
    assert "bad/agent/tools/b.py:1: error: " in report
    assert "good/agent/instructions.txt: warning: " in report
    bad, good = printed(agentserve("validate", "--json", cwd=tmp_path, code=1))["agents"]
    assert ([problem["line"] for problem in bad["problems"]], good["ok"]) == ([2, 1], True)
    assert agentserve("validate", "--slug", "good", cwd=tmp_path).stdout.endswith("good: ok\n")


def test_info_shows_the_model_and_each_tool(shop):
    shown = agentserve("info", "--dir", shop).stdout
    assert "Model: chat:scripted" in shown
    assert re.search(r"refund\(ledger, note\) +write +needed +Write a refund in a ledger", shown)


@pytest.mark.parametrize("args", [["validate"], ["run", "-m", "Hi"]])
def test_a_folder_with_no_agent_points_to_init_and_stays_empty(tmp_path, args):
    assert "agentserve init" in agentserve(*args, cwd=tmp_path, code=1).stderr
    assert not list(tmp_path.iterdir())


def test_a_folder_inside_an_agent_points_up_to_it(shop):
    said = agentserve("validate", cwd=shop / "agent/tools", code=1).stderr
    assert f"Go up to {shop.resolve()}," in said


def test_version_is_the_distributions():
    assert agentserve("--version").stdout == f"agentserve {version('django-agentserve')}\n"


def test_help_init_and_validate_import_no_slow_library(tmp_path):
    traced = [sys.executable, "-P", "-v", "-m", "agentserve"]
    for args in (["--help"], ["init", "helper"], ["validate"]):
        log = agentserve(*args, cwd=tmp_path, command=traced).stderr
        imported = set(re.findall(r"^import '(\w+)", log, re.MULTILINE))
        assert "typer" in imported
        assert not imported & {"django", "daphne", "httpx"}
