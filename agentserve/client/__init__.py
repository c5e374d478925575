"""Python's clients of the HTTP API. Nothing here imports Django."""

from agentserve.client.agent_routes import AgentClient, discover
from agentserve.client.async_client import AsyncClient
from agentserve.client.blocking_client import Client
from agentserve.client.connection import Connection, http_client
from agentserve.client.results import Decided, PendingApproval, Result
from agentserve.client.wire import ApiError, is_loopback, refusal_of

__all__ = [
    "AgentClient",
    "ApiError",
    "AsyncClient",
    "Client",
    "Connection",
    "Decided",
    "PendingApproval",
    "Result",
    "discover",
    "http_client",
    "is_loopback",
    "refusal_of",
]
