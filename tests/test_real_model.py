"""Whole turns on SmolLM3, through a real server. The first run downloads the model."""

import asyncio
import json
import os
import socket
import subprocess
from pathlib import Path

import httpx
import pytest

import agentserve
from agentserve.providers import local
from tests.cli.shell import COMMAND

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(900)]

EXAMPLES = Path(__file__).parents[1] / "examples"
KEYLESS = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AGENTSERVE_MODEL", "DATABASE_URL"])

INSTRUCTIONS = (
    "You work at a hotel desk. When asked for a guest's room, call find_room. "
    "Then answer in one sentence."
)
TOOL = '''
from agentserve import tool

@tool(effect="read")
def find_room(guest: str) -> dict:
    """Look up a guest's room number."""
    return {"guest": guest, "room": 4172}
'''
AGENT = """
from agentserve import Agent, Model

agent = Agent(model=Model({model!r}, params={{"temperature": 0}}), tools=[])
"""


def write_agent(folder, model):
    (folder / "agent/tools").mkdir(parents=True)
    (folder / "agent/instructions.md").write_text(INSTRUCTIONS)
    (folder / "agent/tools/find_room.py").write_text(TOOL)
    (folder / "agent/agent.py").write_text(AGENT.format(model=model))


def turn(agent_url, message):
    """Send a message, and return the data of the finished turn's events, by type."""
    with httpx.Client(base_url=agent_url, timeout=None) as http:
        started = http.post("/v1/session", json={"message": message}).raise_for_status().json()
        session = f"/v1/session/{started['sessionId']}"
        http.get(f"{session}/stream", params={"until": "idle"}).raise_for_status()
        events = http.get(f"{session}/events", params={"format": "json"}).json()["events"]
    by_type = {}
    for event in events:
        by_type.setdefault(event["type"], []).append(event["data"])
    assert "turn.completed" in by_type, events
    return by_type


@pytest.fixture(scope="module")
def adapters_site(tmp_path_factory):
    """One agent for each adapter, all on the one model server."""
    url, key = asyncio.run(local.endpoint(agentserve.Model("local:"), print))
    folder = tmp_path_factory.mktemp("hotel")
    for adapter in ("chat", "openai", "anthropic"):
        write_agent(folder / f"via-{adapter}", f"{adapter}:smollm3")
    env = KEYLESS | {
        "OPENAI_BASE_URL": url,
        "OPENAI_API_KEY": key,
        "ANTHROPIC_BASE_URL": url.removesuffix("/v1"),
        "ANTHROPIC_API_KEY": key,
    }
    with agentserve.serve(folder, state_root=tmp_path_factory.mktemp("state"), env=env) as server:
        yield server


@pytest.mark.parametrize("adapter", ["chat", "openai", "anthropic"])
def test_each_adapter_calls_a_tool_and_uses_its_result(adapters_site, adapter):
    events = turn(f"{adapters_site.url}/via-{adapter}", "Which room is Ada in?")
    [call] = events["actions.requested"][0]["actions"]
    assert (call["toolName"], call["input"]) == ("find_room", {"guest": "Ada"})
    [completed] = events["turn.completed"]
    assert "4172" in completed["result"]
    assert completed["usage"]["outputTokens"] > 0


def test_smollm2_weights_are_downloaded_and_converted_into_a_model_that_makes_sense(tmp_path):
    (tmp_path / "small/agent").mkdir(parents=True)
    (tmp_path / "small/agent/instructions.md").write_text("Answer briefly.")
    model = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
    (tmp_path / "small/agent/agent.py").write_text(AGENT.format(model=model))
    env = KEYLESS | {"AGENTSERVE_CACHE_DIR": str(tmp_path / "cache")}
    with agentserve.serve(tmp_path / "small", state_root=tmp_path / "state", env=env) as server:
        events = turn(f"{server.url}/small", "What is the capital of France?")
        assert "Converting HuggingFaceTB/SmolLM2-135M-Instruct" in server.log
    assert "Paris" in events["turn.completed"][0]["result"]


def test_the_weather_examples_evals_pass_with_no_key_and_no_network(tmp_path):
    """One conversion, since a second takes half a minute. The ordinary suite replays them all."""
    with socket.socket() as deaf:
        # Should the model ask for the weather after all, the call stays on this machine.
        deaf.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        env = {name: value for name, value in os.environ.items() if name not in KEYLESS}
        env |= {"OPEN_METEO_URL": nowhere, "OPEN_METEO_GEOCODING_URL": nowhere}
        options = ["--json", "--dir", EXAMPLES / "weather", "--state-root", tmp_path]
        done = subprocess.run(
            [*COMMAND, "eval", "convert/to-fahrenheit", "small_talk", *options],
            env=env,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    conversion, _ = json.loads(done.stdout)["results"]
    [attempt] = conversion["attempts"]
    [call] = attempt["toolCalls"]
    assert (call["toolName"], call["status"]) == ("convert_temperature", "completed")
    assert "74.7" in attempt["reply"]
