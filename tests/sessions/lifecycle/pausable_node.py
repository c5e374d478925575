"""The real runner in this process, moved on a few commits at a time, and killed between any two."""

import asyncio
import threading

from django.db import OperationalError

from agentserve.server import turn_services
from sessions.log.writer import writer
from sessions.turns import journal, runner


class CommitGate:
    """Stands between turns and the writer. A commit takes one pass to go in and one to return."""

    def __init__(self):
        self.passes = 0
        self.lose_an_answer = False

    @property
    def is_idle(self):
        return writer.is_idle

    async def arun(self, change, *session_ids):
        await self._pass()
        result = await writer.arun(change, *session_ids)
        await self._pass()
        if self.lose_an_answer:
            self.lose_an_answer = False
            raise OperationalError("the connection broke after the commit")
        return result

    async def _pass(self):
        while self.passes <= 0:  # noqa: ASYNC110 (another thread hands them out)
            await asyncio.sleep(0.002)
        self.passes -= 1


class PausableNode:
    def __init__(self):
        self.commit_gate = journal.writer = CommitGate()
        journal._RETRY_SECONDS, runner._POLL_SECONDS = 0.001, 0.05
        self._start()

    def crash(self):
        """Freeze the runner where it is, so that none of its handlers runs, and start a new one."""
        loop, dead = self._loop, self._runner
        loop.call_soon_threadsafe(loop.stop)
        self._thread.join()
        writer.detach()
        writer.run(lambda tx: None)  # What it had sent is committed, as if it died just after.
        self._start()
        # Only now that its claims are void is it unwound, to free its sockets.
        while tasks := asyncio.all_tasks(loop):
            for task in tasks:
                task.cancel()
            loop.run_until_complete(asyncio.wait(tasks))
        loop.run_until_complete(dead.services.close())
        loop.close()

    def _start(self):
        self._loop, self._runner = asyncio.new_event_loop(), runner.Runner()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        writer.attach(before_commit=self._runner.claim_turns)
        starting = self._runner.start("only", "", turn_services.build_services())
        asyncio.run_coroutine_threadsafe(starting, self._loop).result()
