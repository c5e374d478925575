"""Writes agents with MCP connections, and reads what a server says of them."""

import json
import sys
from pathlib import Path

from tests.servers import ok

DESK = [sys.executable, "-S", "-P", str(Path(__file__).with_name("legacy_mcp_server.py"))]
LIBRARY = [sys.executable, "-P", str(Path(__file__).with_name("sdk_mcp_server.py"))]


def connection(more="", **fields):
    fields = {"connect_timeout": 60} | fields
    given = ", ".join(filter(None, [*(f"{k}={v!r}" for k, v in fields.items()), more]))
    return f"from agentserve import Connection, OAuth\nconnection = Connection({given})\n"


def write_agent(folder, settings="", files=None, **connections):
    files = {
        "instructions.md": "Help.",
        "agent.toml": f"tools = []\n{settings}",
        **{f"mcp_connections/{name}.py": text for name, text in connections.items()},
        **(files or {}),
    }
    for name, text in files.items():
        (folder / "agent" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "agent" / name).write_text(text)
    return folder


def standing(agent, name):
    return next(each for each in ok(agent.get("/info"))["connections"] if each["name"] == name)


def tools_of(agent):
    return {tool["name"]: tool for tool in ok(agent.get("/info"))["tools"]}


def result(agent, tool, **input):
    answer = ok(agent.call(tool, input))
    assert not answer["isError"], answer
    return answer["result"]


def child_of(agent, name):
    """The `pid` and `env` of a desk that runs over stdio."""
    return json.loads(result(agent, f"{name}__whoami"))
