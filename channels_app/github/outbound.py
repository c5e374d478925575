"""Tells GitHub how a turn went: as a reply, a commit status and a check run."""

from typing import NamedTuple

from agentserve.sdk import events
from agentserve.sdk.channels.context import ChannelContext
from agentserve.sdk.github.client import Conclusion, State
from agentserve.sdk.github.options import GitHubOptions
from channels_app.deliveries.driver_store import DriverStore


class CheckStatus(NamedTuple):
    state: State
    conclusion: Conclusion | None
    title: str
    text: str = ""


async def reply(ctx: ChannelContext, event: events.Event) -> None:
    number, text = ctx.state.get("number"), _reply_to(event.data)
    if not (number and text.strip()):
        return
    # By the event, so that Retry and a crash add no second copy.
    key, to = f"{event.session_id}:{event.index}", ctx.state.get("replyTo")
    posted = await ctx.github.comment(number, text, key=key, reply_to=to)
    await ctx.note("comments", [comment["html_url"] for comment in posted])


async def update_status(
    ctx: ChannelContext, event: events.Event, settings: GitHubOptions, store: DriverStore
) -> None:
    """Only a turn that a `pull_request` event began judges a commit. Later talk does not."""
    judging, status = ctx.state.get("judging"), _status_after(event.data)
    if not (judging and status and (settings.status or settings.check_run)):
        return
    name, delivery = f"judging:{event.session_id}:{judging['delivery']}", judging["delivery"]
    if (turn := await store.get(name)) is None:
        await store.set(name, turn := event.turn_id, session_id=event.session_id)
    if turn != event.turn_id:
        return
    if status.conclusion:
        await store.set(f"{name}:ended", True, session_id=event.session_id)
    elif await store.get(f"{name}:ended"):
        return  # After a Retry or a Replay, no later event would end it again.
    github, commit, url = ctx.github, judging["commit"], ctx.session.url
    if settings.status and "status" not in ctx.notes:
        await github.set_status(
            commit, status.state, name=settings.status, text=status.title, url=url
        )
        await ctx.note("status", status.state)
    if settings.check_run:
        run = await github.set_check(
            commit,
            status.conclusion,
            name=settings.check_run,
            key=delivery,
            title=status.title,
            text=status.text,
            url=url,
        )
        await ctx.note("checkRun", run["html_url"])


def _reply_to(data: events.EventData) -> str:
    match data:
        case events.TurnCompleted():
            return data.result
        case events.TurnFailed() if data.code != "interrupted":
            # Its message may describe the server, and the comment may be public.
            return f"I could not finish this (`{data.code}`).\n\n{_cut_off_text(data)}".strip()
        case events.QuestionRequested():
            return "\n".join(
                [f"{data.question}\n", *(f"- {each}" for each in data.options)]
            ).strip()
    return ""


def _cut_off_text(failure: events.TurnFailed) -> str:
    """What a filter stopped is not published."""
    if failure.code == "refused" or not failure.partial_text.strip():
        return ""
    return f"My unfinished reply:\n\n{failure.partial_text}"


def _status_after(data: events.EventData) -> CheckStatus | None:
    match data:
        case events.TurnStarted() | events.TurnResumed(reason="approval"):
            return CheckStatus("pending", None, "Working")
        case events.ApprovalRequested():
            return CheckStatus("pending", None, "Waiting for an approval")
        case events.TurnFailed(code="interrupted"):
            return CheckStatus("error", "cancelled", "Stopped")
        case events.TurnFailed():
            return CheckStatus(
                "error", "failure", f"Could not finish ({data.code})", _cut_off_text(data)
            )
        case events.TurnCompleted(output={"conclusion": "failure"}):
            return CheckStatus("failure", "failure", "Found problems", data.result)
        case events.TurnCompleted(output={"conclusion": "neutral"}):
            return CheckStatus("success", "neutral", "Done", data.result)
        case events.TurnCompleted():
            return CheckStatus("success", "success", "Done", data.result)
    return None
