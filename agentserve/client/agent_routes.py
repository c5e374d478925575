"""The client of the commands and of evals, which adds the team's routes and gives plain JSON."""

from collections.abc import Callable, Iterator
from typing import Any

from agentserve.client.async_client import AsyncClient
from agentserve.client.blocking_client import Client, each_of, finish
from agentserve.client.connection import Connection
from agentserve.client.routes import Routes
from agentserve.client.transports import BlockingTransport
from agentserve.client.wire import ApiError


class AgentClient(Client):
    """One of the agents that share a connection."""

    def __init__(self, client: Connection, slug: str, prefix: str) -> None:
        self.client, self.slug, self.prefix = client, slug, prefix
        self._routes = Routes(BlockingTransport(client), prefix)
        self._inner = AsyncClient.over(self._routes)
        self.path = self._routes.path

    def call_tool(self, name: str, input: Any, session_id: str | None = None) -> dict[str, Any]:
        body = {"input": input} | ({"sessionId": session_id} if session_id else {})
        # Never repeated: the tool may have run even though its answer was lost.
        return dict(self.client.request("POST", self.path("tools", name), body))

    def start(self, message: str, **fields: Any) -> Any:
        return finish(self._routes.send(None, {"message": message, **fields}))

    def follow_up(self, session_id: str, message: str, **fields: Any) -> Any:
        return finish(self._routes.send(session_id, {"message": message, **fields}))

    def follow(
        self, session_id: str, index: int, on_drop: Callable[[ApiError], None]
    ) -> Iterator[Any]:
        return each_of(self._routes.follow(session_id, index, on_drop))

    def info(self) -> Any:
        return self.client.get(self.path("info"))

    def session(self, session_id: str) -> Any:
        return self.client.get(self.path("session", session_id))

    def sessions(self, limit: int, **filters: str | None) -> list[Any]:
        found: list[Any] = []
        cursor = None
        while len(found) < limit:
            size = min(limit - len(found), 100)
            page = self.client.get(self.path("sessions"), limit=size, cursor=cursor, **filters)
            found += page["sessions"]
            if not (cursor := page["next"]):
                break
        return found

    def cost(self, session_id: str) -> Any:
        return self.client.get(self.path("session", session_id, "cost"))

    def eval_run(self, reference: str, **query: Any) -> Any:
        return self.client.get(self.path("evals", "runs", reference), **query)

    def agent_approvals(self, **filters: str | None) -> Any:
        return self.client.get(self.path("approvals"), **filters)["approvals"]

    def approval(self, session_id: str, call_id: str) -> Any:
        return self.client.get(self.path("session", session_id, "approvals", call_id))

    def session_approvals(self, session_id: str) -> Any:
        return self.client.get(self.path("session", session_id, "approvals"))["approvals"]

    def events(self, session_id: str) -> Any:
        return self.client.get(self.path("session", session_id, "events"), format="json")["events"]


def discover(client: Connection, slug: str | None = None) -> list[AgentClient]:
    """The agents at the client's URL, which is a server's root or one agent's own."""
    try:
        listed = client.request("GET", "/v1/agents")["agents"]
    except ApiError as error:
        if error.status != 404:
            raise
        listed = [{"slug": client.request("GET", "/v1/info")["slug"], "url": ""}]
    agents = [AgentClient(client, agent["slug"], agent["url"]) for agent in listed]
    chosen = [agent for agent in agents if slug in (None, agent.slug)]
    if not agents:
        raise ApiError("not_found", f"{client.url} serves no agent that you may use.")
    if not chosen:
        names = ", ".join(agent.slug for agent in agents)
        raise ApiError("not_found", f"There is no agent {slug!r}. The agents are: {names}.")
    return chosen
