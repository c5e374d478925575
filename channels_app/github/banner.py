"""The progress banner: one comment for each session, edited as its turns go on.

An event only queues an update. The update writes what the log says by then, so one that is late,
repeated or replayed cannot bring back an earlier state. A session's updates have a lane of their
own: they run one at a time in the whole cluster, and one that fails holds up no reply or check.
"""

import time
from datetime import UTC, datetime
from typing import Any

from agentserve.integrations.github import markdown
from agentserve.integrations.github.errors import GitHubError, UnknownWrite, ignore_status
from agentserve.sdk import events
from agentserve.sdk.channels.context import ChannelContext
from agentserve.sdk.channels.exceptions import RetryLater, Skip
from agentserve.web.pool import in_pool
from channels_app.deliveries import inbox, rows
from channels_app.deliveries.driver import Driver
from channels_app.github.banner_text import Progress
from channels_app.models import Delivery
from sessions.log.transaction import Transaction
from sessions.log.writer import writer

HANDLER = "(banner)"
# GitHub takes 500 writes an hour, so the pause between steps grows with the turn's age.
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 5, 120
# A comment whose answer was lost may be missing from the listing for a moment.
_LISTING_LAG_SECONDS = 60


class Banner:
    """The store has the comment's `id`, its `body` and the `turn` that it shows.

    `next_step_at` is when a step may be shown. `posted_at` is set while a post's fate is unknown.
    """

    def __init__(self, driver: Driver, ctx: ChannelContext) -> None:
        self._driver, self._ctx, self._session_id = driver, ctx, ctx.session.id or ""
        self._key = f"banner:{self._session_id}"
        self._stored: dict[str, Any] = {}

    async def queue_update(self, event: events.Event) -> None:
        """A new step waits for the pause to end. Any other change is shown at once."""
        ctx, driver = self._ctx, self._driver
        if not ctx.state.get("number"):
            return
        due = time.time()
        if isinstance(event.data, events.ActionStarted):
            due = max(due, (await driver.store.get(self._key, {})).get("next_step_at", 0))
        state = {name: ctx.state.get(name) for name in ("repository", "number")}
        row = rows.new_row(
            Delivery.Kind.DEFERRED,
            driver.project.slug,
            driver.channel_id,
            {"arguments": {}, "state": state},
            name="banner",
            handler=HANDLER,
            summary="{repository}#{number}".format(**state),
            principal=ctx.principal,
            session_id=self._session_id,
            lane=f"{self._session_id}/{driver.channel_id}/banner",
            due_at=datetime.fromtimestamp(due, UTC),
        )
        await writer.arun(lambda tx: _put_unless_waiting(tx, row), self._session_id)

    async def update(self) -> None:
        ctx, project = self._ctx, self._driver.project
        progress = await in_pool(Progress.of_session, self._session_id)
        self._stored = await self._driver.store.get(self._key, {})
        body = f"{progress.text()} · [{project.slug}]({ctx.session.url})\n\n{self._mark}"
        if (body, progress.turn_id) == (self._stored.get("body"), self._stored.get("turn")):
            raise Skip("The banner says this already.")
        age = time.time() - progress.started_at.timestamp() if progress.started_at else 0
        pause = min(max(age / 4, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
        await self._save(next_step_at=time.time() + pause, body=None)
        if comment := self._stored.get("id") or await self._find():
            with ignore_status(404, 410):
                await ctx.github.patch(f"issues/comments/{comment}", {"body": body})
                await self._save(id=comment, body=body, turn=progress.turn_id, posted_at=0)
                return
            await self._save(id=None, posted_at=0)
        if "turn" in self._stored and self._stored["turn"] == progress.turn_id:
            raise Skip("The banner was deleted. The next turn posts another.")
        posted = await self._post(body)
        await self._save(id=posted["id"], body=body, turn=progress.turn_id, posted_at=0)

    async def _find(self) -> int | None:
        found = (await self._ctx.github.marked_posts(self._listing)).get(self._mark)
        return found["id"] if found else None

    async def _post(self, body: str) -> Any:
        if (left := self._stored.get("posted_at", 0) + _LISTING_LAG_SECONDS - time.time()) > 0:
            why = "GitHub may have the banner and not list it yet."
            raise RetryLater(why, after=min(left, 2**self._ctx.delivery.attempt))
        await self._save(posted_at=time.time())
        # This fails on a node that has lost the delivery to another.
        await self._ctx.note("posting", True)
        try:
            return await self._ctx.github.post(self._listing, {"body": body})
        except GitHubError as error:
            if not isinstance(error, UnknownWrite):
                await self._save(posted_at=0)
            raise

    async def _save(self, **fields: Any) -> None:
        self._stored |= fields
        await self._driver.store.set(self._key, self._stored, session_id=self._session_id)

    @property
    def _listing(self) -> str:
        return f"issues/{self._ctx.state['number']:d}/comments"

    @property
    def _mark(self) -> str:
        return markdown.mark(self._key)


def _put_unless_waiting(tx: Transaction, row: Delivery) -> None:
    if row.session_id not in tx.logs:
        return
    waiting = Delivery.objects.filter(lane=row.lane, status=Delivery.Status.WAITING)
    # One that has been tried waits for GitHub, and is not hurried.
    if waiting.filter(attempts=0, due_at__gt=row.due_at).update(due_at=row.due_at):
        rows.notify_on_commit()
    elif not waiting.exists():
        inbox.put(row)
