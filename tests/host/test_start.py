"""Calls that come while a host starts."""

import asyncio

from agentserve.agent_files.problems import ProblemReport
from agentserve.agent_files.snapshot import Snapshot
from agentserve.host.manifest import FileManifest
from agentserve.host.parent.launching.launch import HostSpec
from agentserve.host.parent.temporary import temporary_host
from tests.servers import eventually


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
        host.imports.snapshot = Snapshot(tmp_path, ProblemReport(), {})
        coming = asyncio.run_coroutine_threadsafe(come_in_every_round(host), host.loop)
        first, last = coming.result(100)
        assert first is last is host.process


def test_a_call_that_joins_the_last_attempt_at_a_start_gets_attempts_of_its_own(tmp_path):
    """The import dies three times, and waits for the second call before its third death."""
    source = f"""
import os, pathlib, time
folder = pathlib.Path({str(tmp_path)!r})
(folder / f"start-{{os.getpid()}}").touch()
starts = len(list(folder.glob("start-*")))
while starts == 3 and not (folder / "joined").exists():
    time.sleep(0.01)
if starts <= 3:
    os._exit(1)
instructions = "Help."
"""
    file = "agent/instructions.py"
    manifest = {file: FileManifest("agent/", file, "instructions", None, [], [])}

    async def join_late(host):
        first = asyncio.create_task(host.ready())
        await asyncio.to_thread(eventually, lambda: len(list(tmp_path.glob("start-*"))) == 3)
        late = asyncio.create_task(host.ready())
        await asyncio.sleep(0)
        (tmp_path / "joined").touch()
        return await asyncio.gather(first, late, return_exceptions=True)

    with temporary_host("late", HostSpec(may_fork=False), 60) as host:
        host.imports.snapshot = Snapshot(tmp_path, ProblemReport(), {file: source.encode()})
        host.imports.manifest = manifest
        first, late = asyncio.run_coroutine_threadsafe(join_late(host), host.loop).result(100)
        assert "does not load" in str(first)
        assert late is host.process
