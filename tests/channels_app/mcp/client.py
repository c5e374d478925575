"""The official MCP client, aimed at one of the test server's agents."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


@asynccontextmanager
async def connect(agent, mode="auto"):
    headers = {name: value for name, value in agent.headers.items() if name == "authorization"}
    async with httpx2.AsyncClient(
        headers=headers, trust_env=False, verify=False, timeout=60
    ) as http:
        transport = streamable_http_client(f"{agent.base_url}mcp", http_client=http)
        async with Client(transport, mode=mode) as client:
            yield client


def use(agent, tool, mode="auto", **arguments):
    """Call a tool over a new connection, and return the report or the error's envelope."""

    async def main():
        async with connect(agent, mode) as client:
            return await client.call_tool(tool, arguments)

    result = asyncio.run(main())
    said = json.loads(result.content[0].text)
    assert result.is_error == (("error" in said and tool != "stop_session") or "ok" in said)
    assert "ok" in said or said.items() <= result.structured_content.items()
    return said
