"""The sidebar's sessions. Open pages ask for them all day, so one page of rows is all it reads."""

from dataclasses import dataclass

from django.db.models import Q

from agentserve.console.conditional_get import fingerprint
from agentserve.console.playground.request import PlaygroundRequest
from sessions.models import Session
from sessions.ownership import visible_sessions
from sessions.session_list import on_channel, page_of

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


def list_sessions(playground: PlaygroundRequest) -> Listing:
    (sessions, older), mount = _find(playground), playground.mount
    rows = [(s.id, s.status, s.waiting_for) for s in sessions]
    agent = (mount.project and mount.project.generation, mount.problems, mount.stopped)
    displayed = (rows, older, playground.link(), agent)
    return Listing(sessions, older or "", fingerprint(displayed))


def channels(slug: str) -> list[str]:
    """Hop along the index from one name to the next. DISTINCT would read every session."""
    names = Session.objects.filter(agent=slug).order_by("channel").values_list("channel", flat=True)
    found = [""]
    while name := names.filter(channel__gt=found[-1]).first():
        found.append(name)
    return found[1:]


def _find(playground: PlaygroundRequest) -> tuple[list[Session], str | None]:
    if not (playground.may_chat or playground.caller.can("view_any")):
        return [], None
    wanted = playground.address
    sessions = visible_sessions(playground.mount.slug, playground.caller)
    if wanted.status:
        sessions = sessions.filter(STATUSES[wanted.status][1])
    elif not (wanted.q or wanted.channel):
        # One run can make hundreds, which would bury the conversations.
        sessions = sessions.filter(Q(eval="") | Q(id=wanted.session_id))
    return page_of(on_channel(sessions, wanted.channel), wanted.q, wanted.cursor, _PAGE)
