import json
import os
import re
import sys

import pytest
from genai_prices import Usage, calc_price

from agentserve.loader import find_agents, load
from agentserve.manual.pages import pages

WHO = '''
from agentserve import tool

@tool
def anything():
    """Say who."""
    from ..lib.util import NAME
    return NAME
'''
TOML = """name = "Café"
tools = ["read", "ask"]
secrets = ["DEMO_KEY"]

[model]
id = "chat:a"
price = { input = 3, output = 15 }
fallback = ["local:", { id = "openai:gpt-6.2-sol", params = { temperature = 0 } }]

[limits]
usd_per_session = 5
"""


@pytest.mark.parametrize(
    "files",
    [
        {"instructions.md": "\ufeffOne.\r\n\r\nTwo.\r\n"},
        {"instructions/b.md": "\ufeffTwo.", "instructions/a.md": "One.", "instructions/_c.md": "x"},
        {"instructions.py": "\ufeffinstructions = 'One.\\n\\nTwo.'\r\n"},
        {"instructions.py": "async def instructions(): return 'One.\\n\\nTwo.'"},
    ],
)
def test_each_form_of_instructions_reads_the_same(folder, files):
    assert load(folder({"instructions.md": None, **files})).instructions == "One.\n\nTwo."


def test_an_agent_of_instructions_alone_has_the_defaults(folder):
    project = load(folder())
    assert (project.slug, project.model.id, project.warnings) == ("demo", "local:", [])
    assert list(project.tools) == ["read", "ls", "glob", "grep", "edit"]


@pytest.mark.parametrize("text", [TOML, "\ufeff" + TOML.replace("\n", "\r\n")])
def test_toml_takes_the_same_fields_and_info_shows_no_secret(folder, text):
    project = load(folder({"agent.toml": text, "../.env": "DEMO_KEY=hunter2"}))
    assert project.model.fallback[1].params == {"temperature": 0}
    info = project.describe()
    assert (info["name"], info["model"], info["secrets"]) == ("Café", "chat:a", ["DEMO_KEY"])
    assert info["limits"] == {
        "steps": 100,
        "seconds": 3600,
        "usdPerSession": 5,
        "usdPerMonth": None,
        "turnsPerUserMinute": 30,
        "charsPerUserMessage": 20_000,
        "usdPerUserDay": None,
        "usdPerVisitorDay": 0.5,
        "usdAllVisitorsDay": 20,
        "memoryMb": 2048,
    }
    assert [(each["name"], each["builtin"]) for each in info["tools"]] == [
        ("read", True),
        ("ask", True),
    ]
    assert project.secrets == {"DEMO_KEY": "hunter2"}
    assert "hunter2" not in json.dumps(info) + repr(project)


def test_agents_with_equal_module_names_load_side_by_side(folder):
    before = list(sys.path)
    projects = [
        load(folder({"tools/who-is.py": WHO, "lib/util.py": f"NAME = {slug!r}"}, slug))
        for slug in "ab"
    ]
    assert [project.tools["who-is"]() for project in projects] == ["a", "b"]
    assert sys.path == before


def test_a_reload_sees_an_edit_and_the_old_generation_does_not(folder):
    root = folder({"tools/who.py": WHO, "lib/util.py": "NAME = 1"})
    old = load(root)
    assert load(folder({".swap": "x", "../.env": "A=1"})).generation == old.generation
    new = load(folder({"lib/util.py": "NAME = 2"}))
    assert (old.tools["who"](), new.tools["who"]()) == (1, 2)
    assert new.generation != old.generation
    assert not list(root.rglob("__pycache__"))


def test_a_tool_may_import_another_and_postpone_annotations(folder):
    source = '''from __future__ import annotations
from dataclasses import dataclass
from agentserve import Context, tool
from .who import anything

@tool
def outer(ctx: Context, box: Box):
    """Use the other."""
    return anything()

@dataclass
class Box:
    size: int
'''
    project = load(folder({"tools/who.py": WHO, "tools/outer.py": source}))
    assert project.tools["outer"].validate({"box": {"size": 2}})["box"].size == 2


def test_env_files_are_layered_under_the_real_environment(folder, monkeypatch):
    monkeypatch.setenv("DEMO_C", "real")
    env = "\ufeffDEMO_A='a # é'\r\nexport DEMO_B=env\r\nDEMO_C=env\r\nDEMO_D=${DEMO_C}/x\r\n"
    project = load(folder({"../.env": env, "../.env.local": "DEMO_B=local"}))
    assert [project.env[f"DEMO_{key}"] for key in "ABCD"] == ["a # é", "local", "real", "real/x"]
    assert "DEMO_A" not in os.environ
    assert "DEMO_A" not in load(folder(slug="other")).env


@pytest.mark.parametrize(
    ("env", "toml", "provider"),
    [
        ("AGENTSERVE_MODEL=openai:x", 'model = "chat:x"', "chat"),
        ("AGENTSERVE_MODEL=chat:x\nOPENAI_API_KEY=k", "", "chat"),
        ("ANTHROPIC_API_KEY=k\nOPENAI_API_KEY=k", "", "openai"),
        ("ANTHROPIC_API_KEY=k\nOPENAI_API_KEY=", "", "anthropic"),
    ],
)
def test_the_model_follows_the_order_of_defaults(folder, env, toml, provider):
    model = load(folder({"../.env": env, "agent.toml": toml})).model
    assert model.provider == provider
    if provider != "chat":
        assert calc_price(Usage(input_tokens=9), model.name, provider_id=provider).total_price > 0


def test_storing_a_key_that_chooses_no_model_warns_and_does_not_stop_the_agent(folder):
    project = load(folder(), stored={"AZURE_OPENAI_API_KEY": "a-stored-key"})
    assert project.model.id == "local:" and "azure:NAME" in str(project.warnings[0])


@pytest.mark.parametrize("name", ["DEEPSEEK_API_KEY", "GEMINI_API_KEY", "AZURE_OPENAI_API_KEY"])
def test_a_key_that_may_be_for_a_tool_leaves_an_agent_on_the_local_model(folder, monkeypatch, name):
    monkeypatch.setenv(name, "a-key-for-a-tool")
    project = load(folder())
    assert project.model.id == "local:" and ":NAME" in str(project.warnings[0])


def test_agents_are_found_in_a_folder_of_them(folder, tmp_path):
    assert find_agents(tmp_path) == []
    roots = [folder(slug="agent"), folder({"instructions.md": None}, "broken")]
    folder(slug=".hidden")
    (tmp_path / "notes").mkdir()
    assert find_agents(tmp_path) == roots
    assert find_agents(roots[0]) == roots[:1]


@pytest.mark.parametrize(
    "page", ["authoring", "tools", pytest.param("sandbox", marks=pytest.mark.sandbox)]
)
def test_the_files_shown_in_the_docs_load(folder, page):
    text = pages()[page].text
    shown = re.findall(r"```\w+\n# agent/(\S+)\n(.*?)```", text, re.DOTALL)
    assert shown
    for number, (name, source) in enumerate(shown):
        project = load(folder({name: source}, f"shown{number}"))
        assert all("secret" in warning.message for warning in project.warnings)


def test_infinity_and_nan_stay_out_of_every_schema(folder):
    head = """from math import inf, nan
from pydantic import BaseModel, Field
from agentserve import Agent, Channel, tool
class Range(BaseModel):
    default: float = Field(-inf, examples=[1, inf])
"""
    files = {
        "agent.py": "agent = Agent(output=Range)",
        "tools/find.py": '@tool\ndef find(range: Range, most: float = inf, gap=nan):\n    "Find."',
        "channels/a.py": 'channel = Channel()\n@channel.post("/a")\ndef a(ctx, body: Range): ...',
    }
    project = load(folder({name: head + code for name, code in files.items()}))
    json.dumps(project.describe(), allow_nan=False)
    assert project.output_schema["properties"]["default"] == {"title": "Default", "type": "number"}
    assert project.tools["find"].validate({"range": {}})["most"] == float("inf")
