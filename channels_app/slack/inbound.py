"""Acts on a stored delivery: a message, a question's button or Slack's Stop."""

import json
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from agentserve.access.callers import Caller
from agentserve.config import get_config
from agentserve.integrations.slack.api import SlackError
from agentserve.integrations.slack.content import SharedFile, files_of, is_from_bot, text_of
from agentserve.integrations.slack.text import as_plain_message, escape
from agentserve.sdk.channels.context import ChannelContext
from agentserve.sdk.channels.exceptions import Skip
from agentserve.sdk.context import SessionInfo
from agentserve.web.errors import Refusal
from agentserve.web.pool import in_pool
from channels_app.slack import cards
from channels_app.slack.bot import SlackBot
from channels_app.slack.incoming_files import fetch_files
from channels_app.slack.outbound import refresh_card
from channels_app.slack.threads import thread_key
from sessions.actions.answer import answer
from sessions.actions.stop import stop
from sessions.lifecycle import subagents
from sessions.message import Message, MessageOptions
from sessions.models import Approval, Session, Turn
from sessions.ownership import get_session

_EARLIER_MESSAGES = 50
_EARLIER_CHARS = 2000
_READ_ATTEMPTS = 3


class InboundHandler:
    def __init__(self, bot: SlackBot, ctx: ChannelContext) -> None:
        self._bot, self._ctx, self._settings = bot, ctx, bot.settings
        self._name, self._fields = ctx.delivery.name, ctx.delivery.payload
        self._user: str = self._fields["user"]
        self._key = thread_key(self._fields["channel"], self._fields["thread"])
        self._thread = bot.thread(self._key)

    async def handle(self) -> None:
        session = await self._ctx.find(self._key)
        action = self._fields.get("action")
        if not (action and self._user in self._settings.approvers):
            await self._check_sender(session)
        if self._name not in ("button", "stop", "reply") or (session and self._name == "reply"):
            await self._send(session)
        elif not (session and session.id):
            await self._refuse("This thread has no conversation any more.")
        elif action:
            await self._press(session.id, session.url or "", action)
        elif not await self._act(stop, session.id):
            await self._thread.show_status("active")

    async def _check_sender(self, session: SessionInfo | None) -> None:
        users, owner = self._settings.users, (session and session.principal) or ""
        if users is not None and self._user not in users and "bot" not in self._fields:
            await self._refuse("You are not among the people who may use this agent.")
        by_other = owner.startswith(cards.PRINCIPAL) and owner != self._ctx.principal
        if self._settings.author_only and by_other:
            await self._refuse("Only the person who began this conversation may go on with it.")

    async def _refuse(self, why: str) -> None:
        """People who only talk among themselves are not told."""
        if self._name not in ("reply", "watched"):
            with suppress(SlackError):
                await self._thread.post_ephemeral(self._user, escape(why))
        raise Skip(why)

    async def _press(self, session_id: str, url: str, action: str) -> None:
        call_id = self._fields["callId"]
        try:
            if not await self._may_answer(session_id):
                await self._refuse("Only the person who was asked, or an approver, may answer.")
            # A button holds the model's own words, so an approver may press it for anyone.
            options = MessageOptions(answers_for_anyone=self._user in self._settings.approvers)
            await self._act(_answer, session_id, call_id, int(action.partition(":")[2]), options)
        except Refusal as refusal:
            if refusal.code not in ("already_resolved", "not_found", "forbidden"):
                raise
            with suppress(SlackError):
                thread = self._bot.thread(self._key, session_id)
                await refresh_card(thread, self._settings, url, call_id)
            await self._refuse(str(refusal))

    async def _act(self, action: Callable[..., object], session_id: str, *args: object) -> object:
        """A thread is shared, so a member who was admitted to it may act on its conversation."""
        caller = Caller(self._ctx.principal, frozenset({"continue_any"}), self._bot.agent)
        return await in_pool(
            lambda: action(caller, get_session(self._bot.agent, session_id), *args)
        )

    async def _may_answer(self, session_id: str | None) -> bool:
        """Named approvers narrow who may answer, also in a turn that a bot or schedule began."""
        approvers = self._settings.approvers
        if not (approvers and session_id) or self._user in approvers:
            return True
        return self._user == await in_pool(_asked, session_id)

    async def _send(self, session: SessionInfo | None) -> None:
        ctx, fields = self._ctx, self._fields
        if "sent" not in ctx.notes:
            await self._commit(session)
        thread = self._bot.thread(self._key, ctx.notes["sent"]["sessionId"])
        if faults := ctx.notes["sent"].get("faults"):
            await thread.put(f"files:{fields['ts']}", as_plain_message("\n".join(faults)))
        if notice := ctx.notes["sent"]["notice"]:
            await thread.say(f"{fields['channel']}:{fields['ts']}", notice)

    async def _commit(self, session: SessionInfo | None) -> None:
        ctx, fields = self._ctx, self._fields
        text = fields["text"] or "[A message with no text]"
        if self._name != "direct":
            text = f"{fields.get('bot') or await self._bot.name_of(self._user)}: {text}"
        shared: list[SharedFile] = fields.get("files", [])
        if session is None and fields["ts"] != fields["thread"]:
            earlier, earlier_files = await self._earlier()
            room = max(get_config().max_attachments - len(shared), 0)
            text, shared = f"{earlier}{text}", [*earlier_files[::-1][:room][::-1], *shared]
        last_try = ctx.delivery.attempt >= _READ_ATTEMPTS
        fetched = await fetch_files(self._bot.api, shared, last_try=last_try)
        text += "".join(f"\n[{fault}]" for fault in fetched.faults)
        state = {name: fields.get(name) for name in ("channel", "thread", "ts", "user", "team")}
        answers = await self._may_answer(session.id if session else None)
        try:
            sent = await ctx.send(
                text,
                attachments=fetched.files,
                key=self._key,
                state=state,
                title=fields["text"][:200] or None,
                when_busy="coalesce",
                answers=answers,
            )
        except Refusal as refusal:
            told = f":warning: I could not take this message. {refusal}"
            await ctx.once("refusal", lambda: self._thread.say(ctx.delivery.id, told))
            raise
        notice = None
        if sent.waiting_for == "approval":
            where = "on its card above" if self._settings.approvers else f"at {sent.url}"
            notice = f"An approval is pending {where}. I will read this once it is decided."
        elif sent.waiting_for:
            notice = "A question is pending above. I will read this once it is answered."
        await ctx.note(
            "sent", {"sessionId": sent.session_id, "notice": notice, "faults": fetched.faults}
        )

    async def _earlier(self) -> tuple[str, list[SharedFile]]:
        """What was said and shared before the agent was called into a thread."""
        thread, latest = self._thread, self._fields["ts"]
        kept: deque[dict[str, str]] = deque(maxlen=_EARLIER_MESSAGES)
        try:
            own_id = (await thread.api.call("auth.test"))["user_id"]
            async for message in thread.api.messages(thread.channel, thread.ts, latest=latest):
                kept.append(message)
        except SlackError as error:
            if error.passing and self._ctx.delivery.attempt < _READ_ATTEMPTS:
                raise
            return "[The thread's earlier messages could not be read.]\n\n", []
        lines = []
        for message in kept:
            if message.get("user") == own_id:
                name = "You"
            elif is_from_bot(message):
                name = message.get("username") or "A bot"
            else:
                name = await self._bot.name_of(message["user"])
            lines.append(f"{name}: {text_of(message, own_id)[:_EARLIER_CHARS]}\n")
        files = [file for message in kept for file in files_of(message)]
        return f"[Earlier in this thread]\n{''.join(lines)}\n[The new message]\n", files


def _asked(session_id: str) -> str | None:
    """The member whose message the session's present turn answers."""
    turn = Turn.objects.filter(session_id=session_id, state__in=subagents.ACTIVE).first()
    return json.loads(turn.channel_state or "{}").get("user") if turn else None


def _answer(
    caller: Caller, session: Session, call_id: str, option: int, options: MessageOptions
) -> None:
    askers = [session.id, *subagents.descendants(session.id)]
    row = Approval.objects.filter(session_id__in=askers, call_id=call_id).first()
    if row is None:
        raise Refusal("not_found", "This question is gone.")
    message = Message.from_text(caller.principal, cards.options_of(row)[option], options)
    answer(caller, session, call_id, message)
