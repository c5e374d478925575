"""Updates a Slack thread for each event of its session."""

from agentserve.integrations.slack.text import as_plain_message
from agentserve.sdk import events
from agentserve.sdk.channels.context import ChannelContext
from agentserve.sdk.slack.options import SlackOptions
from agentserve.text.sanitize import visible_json
from agentserve.web.pool import in_pool
from channels_app.deliveries.context_send import head_of
from channels_app.slack.cards import question_card, thread_card
from channels_app.slack.outgoing_files import post_file
from channels_app.slack.replies import SlackReply
from channels_app.slack.threads import Thread
from sessions.lifecycle import subagents
from sessions.models import Approval, Turn


async def update_thread(
    ctx: ChannelContext, thread: Thread, event: events.Event, settings: SlackOptions, shaped: bool
) -> None:
    """An answer is `shaped` if it must fit a schema, and only the one that fits is shown."""
    url = ctx.session.url or ""
    match data := event.data:
        case events.TurnQueued() | events.TurnStarted() | events.TurnResumed():
            await _show_work(thread, event.session_id)
        case events.SessionWaiting():
            await thread.show_status("active" if data.reason == "message" else "suspended")
        case events.MessageCompleted() if not shaped:
            await SlackReply(thread, data.message_id).finish(data.text)
        case events.MessageDiscarded():
            await SlackReply(thread, data.message_id).withdraw()
        case events.FileCreated():
            # The files of a direct tool call are for its caller alone.
            if await in_pool(Turn.objects.filter(uid=event.turn_id or "", direct=False).exists):
                await post_file(thread, data, url)
        case events.FileUnreadable(call_id=None):
            await thread.put(f"unreadable:{data.file_id}", as_plain_message(data.message))
        case events.TurnCompleted() if shaped:
            answer = f"```json\n{visible_json(data.output, indent=2)}\n```"
            await SlackReply(thread, f"{event.turn_id}").finish(answer)
        case events.TurnCompleted() if data.citations:
            cited = (f"[{each.number}] {each.title} ({each.place})" for each in data.citations)
            await thread.put(f"sources:{event.turn_id}", as_plain_message("\n".join(cited)))
        case events.TurnFailed():
            # No event of its own says that a session's question was cancelled.
            asked = {"session_id": event.session_id, "turn_uid": event.turn_id, "kind": "question"}
            await _post_cards(url, thread, settings, **asked, decision="cancel")
            await _say_failure(thread, event.turn_id or "", data)
        case (
            events.ApprovalRequested()
            | events.ApprovalUpdated()
            | events.ApprovalResolved()
            | events.QuestionRequested()
            | events.QuestionAnswered()
            | events.QuestionCancelled()
        ):
            asker = data.child_session_id or event.session_id
            await _post_cards(url, thread, settings, session_id=asker, call_id=data.call_id)
            # While a subagent goes on, its parent has no event that says so.
            if data.child_session_id:
                await _show_work(thread, event.session_id)


async def _show_work(thread: Thread, session_id: str) -> None:
    """In an idle session, as after a Retry or a Replay, no later event would clear the status."""
    if (head := await in_pool(head_of, session_id)) and not head.idle:
        await thread.show_status("processing")


async def refresh_card(thread: Thread, settings: SlackOptions, url: str, call_id: str) -> None:
    """A restore cancels approvals and tells no channel, so their cards still have buttons."""
    session_id = thread.session_id or ""
    askers = [session_id, *await in_pool(subagents.descendants, session_id)]
    await _post_cards(url, thread, settings, session_id__in=askers, call_id=call_id)
    if (head := await in_pool(head_of, session_id)) and head.idle:
        await thread.show_status("active")


async def _post_cards(url: str, thread: Thread, settings: SlackOptions, **which: object) -> None:
    rows = Approval.objects.filter(**which).select_related("session").order_by("id")
    for row in await in_pool(lambda: list(rows)):
        if row.kind == Approval.Kind.QUESTION:
            message = question_card(row, url)
        else:
            top = (await in_pool(subagents.lineage, row.session_id) or [row.session])[-1]
            message = await in_pool(thread_card, row, settings, top.agent)
        await thread.put(row.call_id, message)


async def _say_failure(thread: Thread, turn_id: str, failure: events.TurnFailed) -> None:
    if failure.code != "interrupted":
        text = f":warning: I could not finish this. {failure.message}"
    elif await in_pool(Turn.objects.filter(uid=turn_id, started_at=None).exists):
        return
    else:
        text = "Stopped."
    await SlackReply(thread, turn_id).finish(text)
