"""Runs this process's turns, each as an asyncio task."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial

from agentserve import logs, node_health
from agentserve.catalog import catalog
from agentserve.config import Pool, get_config
from agentserve.harness.calls.execution import CLEANUP_SECONDS
from agentserve.polling import until_next_poll
from agentserve.web.errors import DATABASE_DOWN
from sessions import nodes
from sessions.history.cache import HistoryCache
from sessions.history.messages import History
from sessions.lifecycle import approvals, queue
from sessions.lifecycle.scheduling.node_shares import NodeShares
from sessions.lifecycle.upkeep import recovery, unloaded_agents
from sessions.log import redis_notifications, spend
from sessions.log.transaction import LostClaim, Transaction
from sessions.log.writer import writer
from sessions.turns.journal import Journal
from sessions.turns.loop import Loop
from sessions.turns.services import Services
from sessions.turns.spending.reservations import Reservation, for_first_call

logger = logging.getLogger("agentserve.runner")

_POLL_SECONDS = 0.5

_Start = tuple[queue.Claim, Reservation | None]


class Runner:
    services: Services

    def __init__(self) -> None:
        self.node = self.url = ""
        self.healthy = False
        # Claim tokens, and direct calls' turn ids. The writer adds a claim as it commits it, so
        # that its next search for abandoned turns cannot miss it.
        self.held: set[str] = set()
        self._in_cloud: set[str] = set()  # Those of `held` that count against the cloud pool.
        self._shares = NodeShares()
        self._running: dict[str, tuple[Loop, asyncio.Task[None]]] = {}
        self._histories = HistoryCache()
        self._renewed = float("-inf")
        self._told_of_load: set[str] = set()

    async def start(self, node: str, url: str, services: Services) -> None:
        """Take back what this node ran before it died. The writer must have `claim_turns`."""
        self.node, self.url, self.services = node, url, services
        self._loop = asyncio.get_running_loop()
        await self._poll()
        self._polling = asyncio.create_task(self._poll_forever())

    async def stop(self) -> None:
        """Stop claiming, let running tools finish within the grace period, hand the rest back."""
        node_health.stopping.set()
        for loop, task in self._running.values():
            if not loop.worth_finishing:
                task.cancel()
        deadline = time.monotonic() + get_config().shutdown_grace_seconds
        while self.held and time.monotonic() < deadline:  # noqa: ASYNC110 (two threads change it)
            await asyncio.sleep(0.02)
        self._polling.cancel()
        if cancelled := [task for _, task in self._running.values() if task.cancel()]:
            # Their tools clean up before another node may start them again.
            await asyncio.wait(cancelled, timeout=2 * CLEANUP_SECONDS)
        with suppress(*DATABASE_DOWN):
            await writer.arun(lambda tx: recovery.reconcile(tx, self.node, (), "shutdown"))
        await self.services.close()

    async def leave(self) -> None:
        """Give up the lease, once nothing runs under it any more."""
        with suppress(*DATABASE_DOWN):
            await writer.arun(lambda tx: nodes.leave(self.node))

    async def _poll_forever(self) -> None:
        while True:
            await asyncio.sleep(until_next_poll(_POLL_SECONDS))
            await self._poll()

    async def _poll(self) -> None:
        """Do what no notification announces: leases, expiry, and other processes' changes."""
        lease, began = get_config().lease_seconds, time.monotonic()
        # An outage must show in `healthy`, and end, only by a real write.
        renew = began - self._renewed > lease / 5 or not self.healthy
        running = set(self._running)
        # On SQLite no other node can take this one's turns.
        shared = bool(get_config().database_url)

        def poll(tx: Transaction) -> set[str]:
            if renew:
                nodes.renew_lease(self.node, self.url)
                told = unloaded_agents.tell_waiting_turns(tx, self.node, self._told_of_load)
                tx.after_commit.append(partial(setattr, self, "_told_of_load", told))
            reason = "shutdown" if node_health.stopping.is_set() else "crash"
            kept = recovery.reconcile(tx, self.node, self.held, reason)
            approvals.expire_due(tx)
            self._shares.polled()
            tx.queue_changed = True
            return kept

        try:
            # A database that is cut off may give no error, only silence.
            async with asyncio.timeout(lease if shared else None):
                kept = await writer.arun(poll)
        except Exception as error:
            if self.healthy or not isinstance(error, (TimeoutError, *DATABASE_DOWN)):
                logger.error("The queue cannot be reached: %s", str(error) or "no answer")
            self.healthy = False
            if shared and time.monotonic() - self._renewed > lease:
                self.cancel(list(running))  # Another node may be running these turns.
            return
        self.healthy = True
        self._renewed = began if renew else self._renewed
        # Without its files a turn is better off on another node.
        self.cancel(list(running if node_health.lacks_state_root() else running - kept))

    def claim_turns(self, tx: Transaction) -> None:
        """Claim in the transaction that made room or work, which saves a commit."""
        claims = []
        is_leaving = node_health.stopping.is_set() or node_health.retiring.is_set()
        if tx.queue_changed and not is_leaving:
            room = self._shares.room(self._capacity(tx), tx.released)
            claims = queue.claim_turns(tx, self.node, catalog.mounts, room)
            # More may fit, and the next poll is far off.
            if len(claims) >= queue.CLAIMS_AT_ONCE or (claims and room.passed_over):
                tx.after_commit.append(self.poll_again)
        if claims or tx.revoked or tx.erased:
            starts = [(c, for_first_call(tx, c, self._histories.peek(c.log.id))) for c in claims]
            tx.after_commit.append(partial(self._committed, starts, tx))
        if any(not log.claim for log, _ in tx.enqueued):
            tx.after_commit.append(partial(redis_notifications.send, "queue"))

    def _capacity(self, tx: Transaction) -> dict[Pool, int]:
        config, cloud = get_config(), len(self._in_cloud - tx.released)
        local = len(self.held) - len(tx.released & self.held) - cloud
        capacity = {"default": config.max_node_turns - local, "cloud": config.job_workers - cloud}
        return {pool: capacity[pool] for pool in nodes.own_pools()}

    def poll_again(self) -> None:
        if self.node and get_config().turns:
            writer.submit(lambda tx: setattr(tx, "queue_changed", True))

    def _committed(self, starts: list[_Start], tx: Transaction) -> None:
        claims = [claim for claim, _ in starts]
        self.held.update(claim.token for claim in claims)
        for claim in claims:
            self._shares.add(claim.token, claim.log.agent, claim.sender, is_new=not claim.resumed)
        self._in_cloud.update(c.token for c in claims if nodes.pool_of(c.top) == "cloud")
        if revoked := [token for token in tx.revoked if token not in self.held]:
            redis_notifications.send("revoked", revoked)
        tx.loop_calls.append((self._loop, partial(self._dispatch, starts, tx.revoked, tx.erased)))

    def _dispatch(self, starts: list[_Start], revoked: list[str], erased: list[str]) -> None:
        self.cancel(revoked)
        for session_id in erased:
            self._histories.pop(session_id)
        for claim, reservation in starts:
            history = self._histories.pop(claim.log.id) or History()
            loop = Loop(Journal(claim, history), self.services)
            loop.models.reserved_early = reservation
            task = asyncio.create_task(self._run(loop))
            task.add_done_callback(partial(self._release, claim.token))
            self._running[claim.token] = loop, task

    def forget_histories(self) -> None:
        """For when a stored log has been rewritten. Any thread may call this."""
        self._histories = HistoryCache()

    def cancel(self, tokens: list[str]) -> None:
        for token in tokens:
            if running := self._running.get(token):
                running[1].cancel()

    async def _run(self, loop: Loop) -> None:
        # If the cache is replaced meanwhile, this history goes with the old one.
        claim, histories = loop.journal.claim, self._histories
        logs.bind(agent=claim.log.agent, sessionId=claim.log.id, turnId=claim.turn_id)
        with suppress(LostClaim):
            try:
                if claim.project.subagent == claim.log.subagent:
                    await loop.run()
                else:
                    gone = f"The agent no longer has the subagent {claim.log.subagent}."
                    await loop.fail("subagent_missing", gone)
            except* LostClaim:
                pass
            except* Exception:
                logger.exception("The turn failed")
                await loop.fail("internal_error", "The server failed. Its log has the cause.")
            else:
                if not (claim.log.task and loop.journal.turn.ended):
                    histories.put(claim.log.id, loop.journal.history)

    def _release(self, token: str, task: asyncio.Task[None]) -> None:
        loop, _ = self._running.pop(token)
        if unused := loop.models.reserved_early:  # Here, since a task can end before it begins.
            spend.release_unclaimed(unused.charge)
        self.held.discard(token)
        self._shares.release(token)
        if token in self._in_cloud:
            self._in_cloud.discard(token)
            self.poll_again()  # The pool has few places, so a turn may be waiting for this one.


runner = Runner()
