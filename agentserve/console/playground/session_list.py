"""The sidebar's sessions. Open pages ask for them all day, so one page of rows is all it reads."""

from dataclasses import dataclass

from django.db.models import Exists, OuterRef, Q, QuerySet

from agentserve.console.conditional_get import fingerprint
from agentserve.console.playground.request import PlaygroundRequest
from sessions.models import Event, Session
from sessions.ownership import visible_sessions
from sessions.search.matching import STILL_INDEXING, search
from sessions.session_list import on_channel, page_by_activity

STATUSES = {
    "running": ("Running", Q(status="running")),
    "queued": ("Queued", Q(status="queued")),
    "approval": ("Needs approval", Q(waiting_for="approval")),
    "question": ("Needs an answer", Q(waiting_for="question")),
    "idle": ("Idle", Q(waiting_for="message")),
    "completed": ("Completed", Q(status="completed")),
    "failed": ("Failed", Q(status="failed")),
    "eval": ("Evals", ~Q(eval="")),
}
_PAGE = 40


@dataclass(frozen=True)
class Listing:
    sessions: list[Session]
    older: str
    """The cursor of the next page."""
    version: str
    """Changes when the list or the agent does, so that an idle page is sent nothing."""
    notice: str = ""


def list_sessions(playground: PlaygroundRequest) -> Listing:
    wanted, mount = playground.address, playground.mount
    found, indexing = search(_filtered(playground), wanted.q)
    forked = Exists(Event.objects.filter(session=OuterRef("id"), type="session.forked"))
    sessions, older = page_by_activity(found.annotate(is_fork=forked), wanted.cursor, _PAGE)
    rows = [(s.id, s.status, s.waiting_for, str(s.messaged_at)) for s in sessions]
    agent = (mount.project and mount.project.generation, mount.problems, mount.stopped)
    displayed = (rows, older, playground.link(), agent, indexing)
    return Listing(
        sessions, older or "", fingerprint(displayed), STILL_INDEXING if indexing else ""
    )


def channels(slug: str) -> list[str]:
    """Hop along the index from one name to the next. DISTINCT would read every session."""
    names = Session.objects.filter(agent=slug).order_by("channel").values_list("channel", flat=True)
    found = [""]
    while name := names.filter(channel__gt=found[-1]).first():
        found.append(name)
    return found[1:]


def _filtered(playground: PlaygroundRequest) -> QuerySet[Session]:
    if not (playground.may_chat or playground.caller.can("view_any")):
        return Session.objects.none()
    wanted = playground.address
    sessions = visible_sessions(playground.mount.slug, playground.caller)
    if wanted.status:
        sessions = sessions.filter(STATUSES[wanted.status][1])
    elif not (wanted.q or wanted.channel):
        # One run can make hundreds, which would bury the conversations.
        sessions = sessions.filter(Q(eval="") | Q(id=wanted.session_id))
    return on_channel(sessions, wanted.channel)
