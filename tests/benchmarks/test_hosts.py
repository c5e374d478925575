"""The hosts benchmark's own parts. Nothing here is timed."""

import asyncio

import psutil

from agentserve.harness.calls.checked import RemoteSignature
from benchmarks.compare import usage
from benchmarks.hosts import tool_calls
from tests.servers import ok


def test_calls_are_compared_between_this_process_and_a_host():
    async def measure():
        async with tool_calls.both_ways() as projects:
            tools = [project.tools["plain_echo"] for project in projects]
            assert [isinstance(tool.signature, RemoteSignature) for tool in tools] == [False, True]
            return await tool_calls.compare(tools, at_once=2, calls=10, rounds=1)

    assert len(asyncio.run(measure())) == 2


def test_a_servers_figures_include_its_hosts(site, shop):
    ok(shop.call("lookup", {"order": "1"}))
    server = psutil.Process(site.server.pid)
    largest = max(child.memory_info().rss for child in server.children(recursive=True))
    assert usage.footprint(server)["rss_mb"] > (server.memory_info().rss + largest / 2) / 1e6
    assert largest > 10e6
