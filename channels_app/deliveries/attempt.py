"""One attempt at a delivery: its context, and the notes that make its effects idempotent."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Unpack, cast
from urllib.parse import unquote_plus

from django.utils import timezone

from agentserve import OutcomeUnknown, SessionInfo, ToolError, User
from agentserve.access.callers import Caller
from agentserve.harness.calls.result_files import join_files
from agentserve.harness.calls.threads import AuthorCall, JobState
from agentserve.masking import maskers
from agentserve.sdk.channels.context import ChannelContext, DeliveryInfo, SendOptions, TurnHandle
from agentserve.sdk.channels.exceptions import GiveUp
from agentserve.sdk.channels.requests import Request
from agentserve.sdk.events import FileRef
from agentserve.sdk.files import File
from agentserve.sdk.principals import store_user, user_of
from agentserve.web.errors import Refusal
from agentserve.web.pool import in_pool
from channels_app.deliveries import context_send, inbox, rows
from channels_app.deliveries.driver import Driver
from channels_app.models import Delivery, Reach
from sessions.actions.send import Address
from sessions.attachments import storage
from sessions.log.transaction import LostClaim, Transaction
from sessions.log.writer import writer
from sessions.models import Session
from sessions.turns.calls.direct_calls import DirectCall
from sessions.turns.runner import runner
from sessions.turns.services import session_info
from sessions.workspaces.folders import workspace_of

# The note of a write tool's call that has begun and not ended.
BEGUN = {"outcome": "unknown"}
_NOT_CANCELLED: tuple[JobState, ...] = ("abandoned", "stopped", "late")


class DeliveryAttempt:
    """A row that is not stored, such as an eval's, keeps its notes in memory."""

    def __init__(
        self,
        driver: Driver,
        row: Delivery,
        session: Session | None = None,
        state: Mapping[str, Any] | None = None,
        caller: Caller | None = None,
        sender: str = "",
        user: User | None = None,
    ) -> None:
        self.driver, self.row = driver, row
        self.notes: dict[str, Any] = json.loads(row.notes or "{}")
        self.principal = sender or row.principal or f"channel:{row.channel}"
        user = user or (caller and caller.user) or user_of(self.principal)
        # The names and claims that go with a message sent for one of these principals.
        self.users = {self.principal: user}
        self.session_ids: list[str] = []
        # What a sender wrote that is stored outside the delivery, such as a reminder's message.
        self.senders_text: list[str] = []
        self.state = dict(state or {})
        self._caller = caller or Caller(self.principal, frozenset())
        self._workspace: Path | None = None
        self._request: Request | None = None
        self._calls: Counter[str] = Counter()
        self._inner: list[AuthorCall] = []
        if session:
            self.session = session_info(session, self.principal, user)
            self._workspace = workspace_of(session.agent, session.root_id or session.id)
        else:
            self.session = SessionInfo(
                channel=row.channel,
                principal=self.principal,
                sender=self.principal,
                user=user,
                dry_run=row.eval == Session.Eval.DRY,
                eval=cast(Any, row.eval or None),
            )

    def context(self, payload: Any = None, request: Request | None = None) -> ChannelContext:
        row, driver = self.row, self.driver
        self._request = request
        shared = runner.services.context_arguments(driver.project, self.session)
        return driver.context_class(
            host=self,
            request=request,
            delivery=DeliveryInfo(row.uid, row.name, max(row.attempts, 1), payload),
            principal=self.principal,
            channel_id=row.channel,
            call_id=row.uid,
            state=self.state,
            workspace=self._workspace,
            **shared | {"secrets": driver.secrets},
        )

    async def send(self, message: str, **options: Unpack[SendOptions]) -> TurnHandle:
        driver = self.driver
        if driver.channel_id in driver.project.hooks:
            raise GiveUp("A hook only observes. Send from a channel's handler.")
        with maskers.using(self._masker_for([message, options])):
            given = context_send.SendArguments.checked(message, options)
            given.message, given.title = maskers.mask(given.message), maskers.mask(given.title)
            given.workspace_files = maskers.mask(given.workspace_files)
        mark = self._mark("send", given.key, given.session_id)
        sender = rows.fit(given.principal or self.principal)
        sent = await context_send.send_for_delivery(
            driver.project, self.row, sender, self.users.get(sender), given, mark
        )
        if sent.session_id not in self.session_ids:
            self.session_ids.append(sent.session_id)
        return sent

    async def find(self, key: str) -> SessionInfo | None:
        row = self.row
        address = Address(
            row.agent, row.channel, context_send.checked_key(key), row.eval, row.trial
        )
        session = await in_pool(address.session)
        return session_info(session) if session else None

    async def call_tool(self, name: str, input: Mapping[str, Any]) -> Any:
        project = self.driver.project
        full = project if name in project.tools else await runner.services.add_mcp_tools(project)
        try:
            call = await DirectCall.checked(runner, full, name, dict(input), self.session)
        except Refusal as refusal:
            raise _Unfit(str(refusal)) from None
        if not self._caller.can("approve") and await call.is_gated():
            raise _Unfit(f"{name} needs approval, so ask for it in a turn with ctx.send.")
        mark = self._mark(f"tool {name}", call.action.input)
        call.state, call.logged = self.state, False
        call.action = call.action.model_copy(
            update={"call_id": f"call_{rows.digest(self.row.uid, mark)}"}
        )
        guarded = call.tool.effect == "write" and self.row.pk is not None
        if guarded and (before := self.notes.get(mark)):
            if before != BEGUN:
                return join_files(before["result"], await _kept_files(before))
            if not call.tool.idempotent:
                raise OutcomeUnknown(
                    f"{name} may have run in an earlier attempt. Check, then Retry."
                )
        if call.tool.effect == "write" and await in_pool(call.edits_under_parked_turn):
            raise _Unfit(f"{name} cannot change the workspace while a turn waits for a person.")
        if guarded:
            await self.note(mark, BEGUN)
        result = await call.run(self._caller)
        if result.status == "unknown":
            raise OutcomeUnknown(str(result.output))
        if guarded:
            # A retry gets the same files, for as long as one that no session has is kept.
            keep = partial(storage.store, project.slug, sender=self.session.sender or "")
            refs = [(await in_pool(keep, file)).model_dump() for file in call.files]
            done = {"result": result.output} | ({"files": refs} if refs else {})
            await self.note(mark, None if result.is_error else done)
        if result.is_error:
            raise ToolError(str(result.output))
        return join_files(result.output, call.files)

    async def defer(self, name: str, /, arguments: dict[str, Any]) -> None:
        row = self.row
        payload: dict[str, Any] = {"arguments": arguments, "state": self.state}
        if details := store_user(self.principal, self.session.user):
            payload["user"] = json.loads(details)
        work = await in_pool(
            rows.new_row,
            Delivery.Kind.DEFERRED,
            row.agent,
            row.channel,
            self._masker_for(payload).mask(payload, short=False),
            name=name.rpartition(":")[2],
            handler=name,
            summary=f"Deferred by {row.name or row.channel}",
            external_id=f"{row.uid} {self._mark('defer', name)}",
            principal=self.principal,
            eval=row.eval,
            trial=row.trial,
            session_id=self.session.id,
        )
        if self.session.dry_run:
            work.status, work.ended_at = Delivery.Status.SKIPPED, timezone.now()
            work.reason = "A dry run records deferred work, and does not run it."

        def change(tx: Transaction) -> None:
            if self.session.id:
                tx.open(self.session.id)
            same = Delivery.objects.filter(agent=row.agent, channel=row.channel)
            if not same.filter(external_id=work.external_id).exists():
                inbox.put(work)

        await writer.arun(change, self.session.id or "")

    async def note(self, name: str, value: Any) -> None:
        self.notes[name] = json.loads(rows.stored(value))
        if self.row.pk is not None:
            await writer.arun(partial(self._save, rows.stored(self.notes)))

    async def once(self, name: str, function: Callable[[], Any]) -> Any:
        if name not in self.notes:
            await self.note(name, await self.call(function))
        return self.notes[name]

    async def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Run an author's function from inside a handler."""
        self._inner.append(call := AuthorCall(function, *args))
        return await call.run()

    @property
    def left_behind(self) -> JobState | None:
        """What became of a function that a handler was waiting for, if it was not cancelled."""
        states = ["abandoned" if call.abandoned else call.state for call in self._inner]
        return next((each for each in _NOT_CANCELLED if each in states), None)

    async def reached(self, session_id: str) -> None:
        """Record a session that was sent a message on another channel's behalf."""

        def change(tx: Transaction) -> None:
            if session_id in tx.logs:
                Reach.objects.get_or_create(delivery_id=self.row.pk, session_id=session_id)

        if session_id not in self.session_ids:
            self.session_ids.append(session_id)
            if self.row.pk is not None:
                await writer.arun(change, session_id)

    def _masker_for(self, passed_on: Any) -> maskers.Masker:
        """A handler passes its sender's text on with its own, and only its own is masked."""
        masker = maskers.for_agent(self.row.agent)
        if masker.mask(passed_on) == passed_on:
            return masker
        sent = [json.loads(self.row.payload), *self.senders_text]
        if request := self._request:
            body = request.body.decode(errors="replace")
            sent += [body, unquote_plus(f"{request.path}?{request.query_string} {body}")]
            with suppress(ValueError, RecursionError):
                sent.append(json.loads(body))
        return masker.without(sent)

    def _save(self, notes: str, tx: Transaction) -> None:
        if not Delivery.objects.filter(pk=self.row.pk, claim=self.row.claim).update(notes=notes):
            raise LostClaim

    def _mark(self, what: str, *details: object) -> str:
        """Name an effect so that the next attempt gives it the same name."""
        stem = f"{what} {rows.digest(*details)[:12]}"
        self._calls[stem] += 1
        return f"{stem} #{self._calls[stem]}"


def standalone_context(
    driver: Driver, principal: str | None = None, user: User | None = None
) -> ChannelContext:
    own = driver.project.slug, driver.channel_id
    row = rows.new_row(Delivery.Kind.INCOMING, *own, None, principal=principal or "")
    return DeliveryAttempt(driver, row, user=user).context()


def attempt_of(ctx: ChannelContext) -> DeliveryAttempt:
    return cast(DeliveryAttempt, ctx._host)


class _Unfit(ToolError):
    """A call that no other attempt would get through."""

    passing = False


async def _kept_files(note: Mapping[str, Any]) -> list[File]:
    refs = map(FileRef.model_validate, note.get("files", ()))
    try:
        return [await in_pool(storage.load, ref) for ref in refs]
    except storage.FileGone:
        raise GiveUp("The tool ran in an earlier attempt, and its files are gone.") from None
