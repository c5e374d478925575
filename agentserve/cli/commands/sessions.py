"""`sessions`, `cost` and `trajectory`: readings of what has happened."""

from typing import Annotated, Any, Literal

from typer import Argument, FileBinaryRead, Option

from agentserve.cli.chat import trace
from agentserve.cli.chat.printer import Printer
from agentserve.cli.chat.trajectory import status_of, trajectory_of
from agentserve.cli.options import Json
from agentserve.cli.remote.connection import LOCAL, Target, agent_for, connect, target_options
from agentserve.cli.terminal import (
    dollars,
    note,
    say,
    say_json,
    say_listing,
    say_table,
    shorten,
    to_the_second,
)
from agentserve.sdk.events import Usage
from agentserve.transcript.fold import Transcript

Limit = Annotated[
    int, Option("--limit", min=1, metavar="N", help="How many of the newest sessions.")
]
_COST_COLUMNS = ("INPUT", "CACHED", "OUTPUT", "COST")


@target_options()
def sessions(
    limit: Limit = 20,
    status: Annotated[
        Literal["queued", "running", "waiting", "completed", "failed"] | None,
        Option(metavar="STATUS", help="Only those queued, running, waiting, completed or failed."),
    ] = None,
    channel: Annotated[str | None, Option(metavar="ID", help="Only those of this channel.")] = None,
    search: Annotated[str | None, Option(metavar="TEXT", help="Only those that match.")] = None,
    target: Target = LOCAL,
    json: Json = False,
) -> None:
    """List sessions, the newest first."""
    with connect(target) as agents:
        filters = {"status": status, "channel": channel, "q": search}
        found = _newest([s for a in agents for s in a.sessions(limit + 1, **filters)], limit)
    header = ("SESSION", "AGENT", "STATUS", "CHANNEL", "CREATED", "TITLE")
    empty = "No sessions that this caller may see."
    say_listing({"sessions": found}, header, map(_row, found), empty, json)


@target_options()
def cost(
    session: Annotated[
        str | None, Argument(metavar="SESSION", help="Show this session, turn by turn.")
    ] = None,
    limit: Limit = 20,
    target: Target = LOCAL,
    json: Json = False,
) -> None:
    """Show tokens and estimated cost, by session or by turn.

    A price that is not known is shown as unknown (null in JSON), and so is a total that needs it.
    """
    with connect(target) as agents:
        if session is not None:
            total = agent_for(agents, session).cost(session)
        else:
            by_slug = {agent.slug: agent for agent in agents}
            found = _newest([s for a in agents for s in a.sessions(limit + 1)], limit)
            total = _sum([by_slug[s["agent"]].cost(s["sessionId"]) for s in found])
    if json:
        say_json(total)
        return
    unit = "session" if session is None else "turn"
    rows = [(row[f"{unit}Id"], *_figures(row)) for row in total[f"{unit}s"]]
    say_table((unit.upper(), *_COST_COLUMNS), [*rows, ("total", *_figures(total))])


def trajectory(
    events: Annotated[
        FileBinaryRead,
        Option(metavar="FILE", help="A trace that `run` saved, or /events; - is standard input."),
    ],
    json: Json = False,
) -> None:
    """Show a saved trace. Needs no server."""
    log = trace.read(events.read(), events.name)
    folded = Transcript(log)
    if json:
        say_json(trajectory_of(folded))
        return
    printer = Printer(replies=say, steps=say)
    for event in log:
        printer.show(event, replay=True)
    say(
        f"\n{folded.session_id}: {status_of(folded)}; {folded.usage.input_tokens} tokens in, "
        f"{folded.usage.output_tokens} out; cost {dollars(folded.cost_usd)}"
    )


def _newest(found: list[Any], limit: int) -> list[Any]:
    if len(found) > limit:
        note(f"These are the newest {limit} sessions. --limit shows more.")
    return sorted(found, key=lambda session: session["createdAt"], reverse=True)[:limit]


def _row(session: Any) -> tuple[object, ...]:
    awaited = session["waitingFor"]
    status = f"{session['status']} ({awaited})" if awaited else session["status"]
    channel, title = session["channel"], shorten(session["title"] or "", 80)
    started = to_the_second(session["createdAt"])
    return session["sessionId"], session["agent"], status, channel, started, title


def _sum(costs: list[Any]) -> dict[str, Any]:
    amounts = [cost["costUsd"] for cost in costs]
    usage = sum((Usage.model_validate(cost["usage"]) for cost in costs), Usage())
    return {
        "usage": usage.model_dump(),
        "costUsd": None if None in amounts else sum(amounts),
        "sessions": [{key: c[key] for key in ("sessionId", "usage", "costUsd")} for c in costs],
    }


def _figures(cost: Any) -> tuple[object, ...]:
    usage = Usage.model_validate(cost["usage"])
    return (
        usage.input_tokens,
        usage.cache_read_tokens,
        usage.output_tokens,
        dollars(cost["costUsd"]),
    )
