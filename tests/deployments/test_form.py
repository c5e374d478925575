import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from agentserve.deployments.form import AgentForm
from agentserve.harness.tools.builtins import BUILTINS
from agentserve.loader import LoadError, load
from agentserve.testing import call, say
from tests.deployments.operator import live, tool

SKILL = {"name": "tidy", "description": "When: asked.", "instructions": "---\nSweep."}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_every_field_reaches_the_agent(tmp_path):
    form = AgentForm(
        name="Desk",
        description="Answers.",
        instructions="\ufeffOne.\r\nTwo.\r\n",
        model=" chat:small ",
        base_url="http://localhost:11434/v1",
        api_key="DESK_KEY",
        price={"input": 0, "output": 1.5},
        tools=["read", "edit"],
        approve_tools=["edit"],
        limits={
            "steps": 3,
            "seconds": 1.5,
            "usd_per_session": 2,
            "usd_per_month": 500,
            "turns_per_user_minute": 4,
            "chars_per_user_message": 900,
            "usd_per_user_day": 1,
            "usd_per_visitor_day": 0.1,
            "usd_all_visitors_day": 7,
            "memory_mb": 512,
        },
        max_running_turns=4,
        users={"issuer": "https://id.example", "audience": "desk"},
        origins=["https://Shop.example/"],
    )

    project = load(write(tmp_path, form.files()), "desk")
    info, model = project.describe(), project.model

    assert (model.base_url, model.price.output) == ("http://localhost:11434/v1", 1.5)
    assert project.missing_secrets == ["DESK_KEY"]
    assert (info["name"], info["description"], info["model"]) == ("Desk", "Answers.", "chat:small")
    assert (info["instructions"], info["maxRunningTurns"]) == ("One.\nTwo.", 4)
    assert (info["users"]["audience"], info["origins"]) == ("desk", ["https://shop.example"])
    assert info["limits"] == {
        "steps": 3,
        "seconds": 1.5,
        "usdPerSession": 2,
        "usdPerMonth": 500,
        "turnsPerUserMinute": 4,
        "charsPerUserMessage": 900,
        "usdPerUserDay": 1,
        "usdPerVisitorDay": 0.1,
        "usdAllVisitorsDay": 7,
        "memoryMb": 512,
    }
    assert {t["name"]: t["needsApproval"] for t in info["tools"]} == {"read": False, "edit": True}
    assert BUILTINS["edit"].needs_approval is False


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.sampled_from([*"\"'\\\n\r\0\x7f\ud800é#", '"""', "secrets = ['A']"]), max_size=9)
)
def test_text_never_changes_the_structure_of_the_settings(pieces):
    text = "a" + "".join(pieces) + "z"
    form = AgentForm(name=text, description=text, instructions=text)

    parsed = tomllib.loads(form.files()["agent/agent.toml"].encode().decode())

    assert parsed.keys() == {"name", "description", "tools", "approve_tools", "limits"}
    assert parsed["name"] == parsed["description"] == form.name


@pytest.mark.parametrize("text", ["a: b # c", "no", "---", "'\"\\ é", "one\n---\nname: x", "[1]"])
def test_a_skill_loads_as_it_was_typed(tmp_path, text):
    skill = {"name": "readme", "description": text, "instructions": text}
    form = AgentForm(instructions="Help.", skills=[skill])

    project = load(write(tmp_path, form.files()), "desk")

    found = project.skills["readme"]
    assert (found.description, found.body, project.warnings) == (text.replace("\n", " "), text, [])


def test_a_deployed_agent_cannot_work_among_its_own_files(operator):
    files = {"agent/instructions.md": "Help.", "agent/agent.toml": "workspace_dir = '.'"}
    operator.unconfined.add("own")
    assert (
        "workspace_dir: a deployed agent needs an absolute"
        in operator.upload("own", files)["error"]
    )


@pytest.mark.parametrize(
    ("fields", "field", "cause"),
    [
        ({"instructions": " \r\n"}, "instructions", "write what the agent should do"),
        ({"model": "gpt"}, "model", "PROVIDER:NAME"),
        ({"tools": ["raed"]}, "tools", "did you mean 'read'?"),
        ({"tools": [], "approve_tools": ["edit"]}, "approve_tools", "not among the agent's tools"),
        ({"tools": ["ask"], "approve_tools": ["ask"]}, "approve_tools", "already waits"),
        ({"limits": {"steps": 0}}, "limits", "greater than 0"),
        ({"skills": [SKILL | {"name": "../a"}]}, "skills", "use up to 64"),
        ({"skills": [SKILL | {"description": " "}]}, "skills", "when to use"),
        ({"skills": [SKILL, SKILL | {"name": "Tidy"}]}, "skills", "two skills are named 'tidy'"),
        ({"secrets": ["A"]}, "secrets", "unknown field"),
    ],
)
def test_a_bad_field_is_named_with_its_cause(fields, field, cause):
    with pytest.raises(ValidationError) as raised:
        AgentForm(**{"instructions": "Help."} | fields)

    [error] = raised.value.errors()
    assert error["loc"][0] == field and cause in error["msg"]


def test_approve_tools_covers_an_authors_tools_and_refuses_unknown_names(tmp_path):
    files = {"agent/instructions.md": "Help."} | tool("pay", "1")
    write(tmp_path, files | {"agent/agent.toml": 'approve_tools = ["pay"]'})
    assert load(tmp_path, "a").tools["pay"].needs_approval is True

    write(tmp_path, {"agent/agent.toml": 'approve_tools = ["pya"]'})
    with pytest.raises(LoadError, match=r"agent.toml: approve_tools: 'pya' .* did you mean 'pay'"):
        load(tmp_path, "a")


def test_a_form_agent_parks_on_a_built_in_and_exports_as_a_project(operator, model, tmp_path):
    form = {"instructions": "Look around.", "tools": ["ls"], "approveTools": ["ls"]}
    form["skills"] = [SKILL]
    live(operator.deploy("desk", "form", json=form))
    model.add(call("ls"), say("Empty."))

    chat = operator.agent("desk").start("What is here?")
    operator.approve(chat, chat.wait_for("approval.requested")["callId"])
    chat.wait_for("turn.completed")

    operator.export("desk", 1).extractall(tmp_path)
    project = load(tmp_path / "desk")
    assert project.instructions.startswith("Look around.\n") and project.warnings == []
    assert project.skills["tidy"].body == SKILL["instructions"]
    assert project.tools["ls"].needs_approval is True
    assert ".env*" in (tmp_path / "desk/.gitignore").read_text()
