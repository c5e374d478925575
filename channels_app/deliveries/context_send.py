"""`ctx.send`: commits a turn for a delivery, and follows it."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from agentserve import node_health
from agentserve.access.end_users.admission import require_admitted
from agentserve.catalog import catalog
from agentserve.harness.calls.results import to_json
from agentserve.loader import Project
from agentserve.masking.maskers import mask
from agentserve.sdk import events
from agentserve.sdk.channels.context import TurnHandle, TurnResult, WhenBusy
from agentserve.sdk.channels.exceptions import GiveUp
from agentserve.sdk.cloud import Cloud
from agentserve.sdk.files import File
from agentserve.sdk.principals import checked_principal, is_end_user
from agentserve.sdk.users import User
from agentserve.text.error_hints import explain
from agentserve.text.sanitize import Text, clean
from agentserve.web.errors import Refusal
from agentserve.web.pool import in_pool
from channels_app.deliveries import rows
from channels_app.models import Delivery, Reach
from sessions.actions.send import Address, FollowUp, Sent, send
from sessions.log.fanout import Head, fanout, is_idle
from sessions.log.idempotency import IdempotencyKey
from sessions.log.transaction import no_session
from sessions.message import Message, MessageOptions
from sessions.models import Session

_KEY_CHARS = 500
_MAX_WAIT_SECONDS = 0.5


class SendArguments(BaseModel):
    """The arguments of `ctx.send`."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    message: Text
    attachments: list[File] = []
    key: str | None = None
    session_id: Text | None = None
    state: dict[str, Any] = {}
    title: Text | None = None
    principal: Annotated[str, AfterValidator(checked_principal)] | None = None
    workspace_files: dict[Text, Text] = {}
    workspace_dir: Path | None = None
    cloud: Cloud | None = None
    idempotency_key: str | None = None
    when_busy: WhenBusy = "queue"
    answers: bool = False
    task: bool = False

    @classmethod
    def checked(cls, message: str, options: Mapping[str, Any]) -> "SendArguments":
        # pydantic refuses half a surrogate pair, which a sender's JSON can hold.
        given = {name: clean(value) for name, value in options.items() if value is not None}
        try:
            checked = cls(message=message, **given)
            checked.state = mask(to_json(checked.state))
        except ValidationError as error:
            raise GiveUp(
                f"ctx.send: {explain(error.errors()[0], list(cls.model_fields))}"
            ) from None
        except ValueError as error:
            raise GiveUp(f"ctx.send: state must be JSON. {error}") from None
        if checked.key is not None and checked.session_id is not None:
            raise GiveUp("ctx.send takes key or session_id, not both.")
        if not (checked.message.strip() or checked.attachments):
            raise Refusal(
                "invalid_request", "message: It is empty, so the agent has nothing to do."
            )
        return checked


def checked_key(key: str) -> str:
    if not (isinstance(key, str) and key):
        raise Refusal("invalid_request", "key: It must be text, and not empty.")
    return rows.fit(clean(key), _KEY_CHARS)


async def send_for_delivery(
    project: Project, row: Delivery, sender: str, user: User | None, given: SendArguments, mark: str
) -> TurnHandle:
    sent = await in_pool(_send, project, row, sender, user, given, mark)
    return TurnHandle(
        sent.session_id,
        sent.turn_id,
        sent.start_index,
        catalog.playground_url(project.slug, sent.session_id),
        sent.created,
        sent.waiting_for,
        partial(_outcome, sent),
    )


def _send(
    project: Project, row: Delivery, sender: str, user: User | None, given: SendArguments, mark: str
) -> Sent:
    catalog.get(project.slug)  # A plain `def` may outlive its agent.
    if is_end_user(sender):
        require_admitted(project.slug, sender)
    once = None
    if given.idempotency_key:
        scope = row.agent, row.channel, row.eval + row.trial
        once = IdempotencyKey.of(given.idempotency_key, *scope, content="")
    elif row.pk is not None:
        once = IdempotencyKey.of(mark, row.uid, content="")

    def link(sent: Sent) -> None:
        if row.pk is not None:
            Reach.objects.create(
                delivery_id=row.pk, session_id=sent.session_id, turn_id=sent.turn_id
            )

    options = MessageOptions(
        when_busy=given.when_busy,
        answers=given.answers,
        workspace_files=given.workspace_files,
        state=given.state,
        idempotency_key=once,
        # An eval's turn runs where its handler did, which may not be the active generation.
        generation=project.generation if row.eval else "",
        title=given.title,
        workspace_dir=given.workspace_dir and _folder(project, given.workspace_dir),
        cloud=given.cloud,
        task=given.task,
    )
    message = Message.from_text(sender, given.message, options, user).with_files(given.attachments)
    message = replace(message, sent_by=[row.principal])
    return send(project, _destination(row, given), message, also=link)


def _destination(row: Delivery, given: SendArguments) -> Address | FollowUp:
    if given.session_id is None:
        key = None if given.key is None else checked_key(given.key)
        return Address(row.agent, row.channel, key, row.eval, row.trial)
    session = Session.objects.filter(id=given.session_id, agent=row.agent, eval=row.eval).first()
    if session is None:
        raise no_session(given.session_id)
    return FollowUp(session, through=row.channel)


def _folder(project: Project, given: Path) -> Path:
    if project.agent.cloud and project.agent.cloud.repos:
        raise GiveUp("ctx.send: each session has a checkout of its own. Drop workspace_dir.")
    if project.confinement:
        raise GiveUp(
            "ctx.send: workspace_dir reaches outside the agent's confinement. Drop it, or deploy "
            "with --no-confine, which needs the scope unconfine."
        )
    folder = (project.root / given.expanduser()).resolve()
    if not folder.is_dir():
        raise GiveUp(f"ctx.send: workspace_dir {folder} is not a folder.")
    return folder


def head_of(session_id: str) -> Head | None:
    found = Session.objects.filter(id=session_id).values_list("next_index", "status").first()
    return Head(found[0], is_idle(found[1])) if found else None


async def _outcome(sent: Sent, seconds: float | None) -> TurnResult:
    parked: str | None = sent.waiting_for
    with fanout.follow(sent.session_id, sent.start_index) as follower:
        follower.notify(await in_pool(head_of, sent.session_id))
        async with asyncio.timeout(seconds):
            while not follower.ended:
                for record in await follower.next(_MAX_WAIT_SECONDS):
                    match record.parse():
                        case events.TurnCompleted() as done if record.turn_id == sent.turn_id:
                            return TurnResult("completed", done.result, done.output)
                        case events.TurnFailed() as failed if record.turn_id == sent.turn_id:
                            return TurnResult("failed", failed.partial_text, error=failed.message)
                        case events.SessionWaiting() as waiting:
                            parked = waiting.reason
                if follower.at_rest and parked:
                    return TurnResult("waiting", waiting_for=parked)
                if node_health.stopping.is_set():
                    raise Refusal(
                        "unavailable", "The server is shutting down. The turn will go on."
                    )
    return TurnResult("failed", error="The session was erased.")
