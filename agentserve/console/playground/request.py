"""One request to an agent's playground: who asks, for what, and what they may do there."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self
from urllib.parse import urlencode

from django.http import HttpRequest
from pydantic import ConfigDict, Field

from agentserve.access.authentication import admit
from agentserve.access.callers import Caller
from agentserve.access.rights import Right
from agentserve.catalog import Mount, catalog
from agentserve.console.playground.curl_credential import curl_credential
from agentserve.web.json import Query, read_query
from agentserve.web.origin import origin_of
from sessions.api.schemas import Index
from sessions.models import Session
from sessions.ownership import find_session, may_use, visible_feedback


class Address(Query):
    """The page's query string. Links gather tracking parameters, so unknown names are let be."""

    model_config = ConfigDict(extra="ignore")

    session_id: str = ""
    view: str = "chat"
    event: Index | None = None
    tool: str = ""
    route: str = ""
    file: str = ""
    run: str = ""
    before: str = ""
    after: str = ""
    older: str = ""
    q: str = Field("", max_length=200)
    status: Literal[
        "", "running", "queued", "approval", "question", "idle", "completed", "failed", "eval"
    ] = ""
    channel: str = ""
    cursor: str = ""


def _has_right(right: Right) -> property:
    return property(lambda playground: playground.caller.can(right))


@dataclass(frozen=True)
class PlaygroundRequest:
    caller: Caller
    mount: Mount
    address: Address
    session: Session | None
    origin: str
    request: HttpRequest

    may_chat = _has_right("chat")
    may_call_tools = _has_right("tools")
    may_approve = _has_right("approve")
    may_run_evals = _has_right("run_evals")
    may_delete_evals = _has_right("delete_evals")

    @classmethod
    def of(cls, request: HttpRequest, slug: str, *, with_session: bool = True) -> Self:
        caller = admit(request, slug)
        mount = catalog.get(slug)
        address = read_query(Address, request.GET)
        session = None
        if with_session and address.session_id:
            session = find_session(slug, address.session_id, caller, "view_any")
        return cls(caller, mount, address, session, origin_of(request), request)

    def link(self, **changes: Any) -> str:
        """Return this page's URL with some of its address changed."""
        cleared = dict.fromkeys(("file", "run", "before", "after", "older"), "") | {"event": None}
        address = self.address.model_copy(update=cleared | changes)
        query = urlencode(address.model_dump(by_alias=True, exclude_defaults=True))
        return f"{self.prefix}/playground?{query}".removesuffix("?")

    @property
    def prefix(self) -> str:
        return catalog.prefix(self.mount.slug)

    @property
    def agent_name(self) -> str:
        return (self.mount.project and self.mount.project.agent.name) or self.mount.slug

    @property
    def curl_credential(self) -> str:
        return curl_credential(self.request, self.caller, self.mount.slug)

    @property
    def may_send(self) -> bool:
        return may_use(self.caller, self.session, "continue_any") if self.session else self.may_chat

    @property
    def may_send_as(self) -> bool:
        """A choice that the browser has kept must not put words into someone else's session."""
        own = self.session is None or self.session.owner == self.caller.principal
        return own and self.caller.can("users")

    @cached_property
    def ratings(self) -> dict[str, dict[str, Any]]:
        """By turn: the caller's `own` rating, and those of `others`."""
        found: dict[str, dict[str, Any]] = {}
        for each in visible_feedback(self.caller, self.session) if self.session else ():
            of_turn = found.setdefault(each.turn_uid, {"others": []})
            if each.sender == self.caller.principal:
                of_turn["own"] = each
            else:
                of_turn["others"].append(each)
        return found

    @property
    def may_delete(self) -> bool:
        return bool(self.session and may_use(self.caller, self.session, "delete_any"))
