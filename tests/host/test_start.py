"""Calls that come while a host starts."""

import asyncio

from agentserve.agent_files.problems import ProblemReport
from agentserve.agent_files.snapshot import Snapshot
from agentserve.host.parent.launch import HostSpec
from agentserve.host.parent.temporary import temporary_host


def test_a_call_may_come_in_any_round_of_the_loop_while_its_host_starts(tmp_path):
    """The round just after the start has ended is where a wait could spin without yielding."""

    async def come_in_every_round(host):
        newest = first = asyncio.create_task(host.ready())
        while not first.done():
            await asyncio.sleep(0)
            if newest is not first:
                newest.cancel()
            newest = asyncio.create_task(host.ready())
        return first.result(), await newest

    with temporary_host("empty", HostSpec(may_fork=False), 60) as host:
        host.use_files(Snapshot(tmp_path, ProblemReport(), {}))
        coming = asyncio.run_coroutine_threadsafe(come_in_every_round(host), host.loop)
        first, last = coming.result(100)
        assert first is last is host.process
