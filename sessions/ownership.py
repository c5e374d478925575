"""Decides which sessions a caller may see or use."""

from datetime import UTC, datetime

from django.db import DEFAULT_DB_ALIAS
from django.db.models import QuerySet

from agentserve.access.callers import Caller
from agentserve.access.rights import Right
from agentserve.web import sql
from agentserve.web.errors import Refusal
from sessions.log.transaction import no_session
from sessions.models import Feedback, Session

_FIELDS = Session._meta.concrete_fields
_COLUMNS = ", ".join(f'"{field.column}"' for field in _FIELDS)
# A channel's session may hold other people's turns and prompts that its handler wrote, and a
# subagent's or a peer's is all tool input. So an end user reaches only those that they started.
END_USER_CHANNELS = ("http", "mcp")


def find_session(slug: str, session_id: str, caller: Caller, *others: Right) -> Session:
    """Return a session to its owner, or to a caller with one of the rights over `others`'."""
    session = get_session(slug, session_id)
    require_use(caller, session, *others)
    return session


def get_session(slug: str, session_id: str) -> Session:
    """It checks no right, so use it only to hand the session to an action."""
    session = _read(session_id)
    if session is None or session.agent != slug:
        raise no_session(session_id)
    return session


def require_use(caller: Caller, session: Session, *others: Right) -> None:
    caller.require_reach(session.agent)
    if not may_use(caller, session, *others):
        if caller.is_end_user:
            raise no_session(session.id)
        if session.owner == caller.principal:
            caller.require("chat")
        raise Refusal("forbidden", "The session belongs to another caller.")


def _read(session_id: str) -> Session | None:
    """Nearly every request reads a session, and the ORM takes five times as long as the query."""
    rows = sql.query(f"SELECT {_COLUMNS} FROM agent_sessions_session WHERE id = %s", session_id)
    if not rows:
        return None
    [row] = rows
    values = [value.replace(tzinfo=UTC) if type(value) is datetime else value for value in row]
    return Session.from_db(DEFAULT_DB_ALIAS, [field.attname for field in _FIELDS], values)


def may_use(caller: Caller, session: Session, *others: Right) -> bool:
    if caller.is_end_user and (session.channel not in END_USER_CHANNELS or session.eval):
        return False
    owns = session.owner == caller.principal and caller.can("chat")
    return owns or any(caller.can(right) for right in others)


def visible_sessions(slug: str, caller: Caller) -> QuerySet[Session]:
    sessions = Session.objects.filter(agent=slug)
    if caller.can("view_any"):
        return sessions
    caller.require("chat")
    if caller.is_end_user:
        sessions = sessions.filter(channel__in=END_USER_CHANNELS, eval="")
    return sessions.filter(owner=caller.principal)


def visible_feedback(caller: Caller, session: Session) -> QuerySet[Feedback]:
    """A session's owner is not shown what staff thought of it."""
    ratings = session.feedback.order_by("id")
    return ratings if caller.can("view_any") else ratings.filter(sender=caller.principal)
