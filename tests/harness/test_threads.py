import asyncio
import subprocess
import sys
import threading

from agentserve import Context, tool
from agentserve.harness.calls.execution import run_tool
from agentserve.harness.calls.threads import MAX_THREADS, call_author


async def fill_the_pool(release):
    began = threading.Barrier(MAX_THREADS + 1)

    def block():
        began.wait()
        release.wait()

    tasks = [asyncio.create_task(call_author(block)) for _ in range(MAX_THREADS)]
    await asyncio.to_thread(began.wait)
    return tasks


def test_abandoned_calls_do_not_starve_later_ones():
    async def main():
        release = threading.Event()
        stuck = await fill_the_pool(release)
        later = asyncio.create_task(call_author(lambda: "ran"))
        await asyncio.sleep(0)
        for task in stuck:
            task.cancel()
        assert await later == "ran"
        release.set()

    asyncio.run(main())


def test_a_call_given_up_while_the_pool_is_full_never_runs():
    async def main():
        release, ran = threading.Event(), []
        busy = await fill_the_pool(release)
        write = tool(timeout=0.05)(lambda: ran.append(1))
        outcome = await run_tool(write, {}, Context(), max_output=1000)
        release.set()
        await asyncio.gather(*busy, call_author(lambda: None))
        assert (outcome.status, ran) == ("failed", [])
        assert "did not run" in outcome.output

    asyncio.run(main())


def test_a_stuck_call_does_not_hold_up_exit():
    code = """
import asyncio, threading
from agentserve.harness.calls.threads import call_author
async def main():
    began = threading.Event()
    task = asyncio.create_task(call_author(lambda: began.set() or threading.Event().wait()))
    await asyncio.to_thread(began.wait)
asyncio.run(main())
"""
    assert subprocess.run([sys.executable, "-P", "-c", code], timeout=60).returncode == 0
