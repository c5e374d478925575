"""Everything an agent's author imports. It needs no Django settings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agentserve.integrations.slack.api import SlackError
from agentserve.sdk import events
from agentserve.sdk.agent import Agent, Limits, Model, Price
from agentserve.sdk.apis import Api
from agentserve.sdk.approvals import Approval, Approved
from agentserve.sdk.channels.auth import bearer_auth, hmac_auth, public
from agentserve.sdk.channels.channel import Channel, hook
from agentserve.sdk.channels.context import ChannelContext, TurnHandle, TurnResult
from agentserve.sdk.channels.exceptions import GiveUp, RetryLater, Skip
from agentserve.sdk.channels.requests import Request, Response
from agentserve.sdk.cloud import Cloud, Repo
from agentserve.sdk.connections import Connection, OAuth
from agentserve.sdk.context import Context, SessionInfo
from agentserve.sdk.context_parts.checkouts import Checkout
from agentserve.sdk.context_parts.mcp import McpError
from agentserve.sdk.context_parts.reminders import Reminder
from agentserve.sdk.context_parts.shell import CommandResult
from agentserve.sdk.django_project import Django
from agentserve.sdk.events import Event
from agentserve.sdk.experiments import (
    Experiment,
    NewSession,
    Sample,
    Variant,
    by_caller,
    by_session,
)
from agentserve.sdk.files import File
from agentserve.sdk.sandbox import Sandbox, ScriptTool
from agentserve.sdk.schedules import ScheduleContext, schedule
from agentserve.sdk.slack.channel import SlackChannel
from agentserve.sdk.telemetry import Telemetry
from agentserve.sdk.tools.decorator import OutcomeUnknown, Tool, ToolError, tool
from agentserve.sdk.users import User, Users

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "Api",
    "ApiError",
    "Approval",
    "Approved",
    "AsyncClient",
    "Channel",
    "ChannelContext",
    "CheckRunEvent",
    "CheckSuiteEvent",
    "Checkout",
    "Client",
    "Cloud",
    "CommandResult",
    "CommentEvent",
    "Connection",
    "Context",
    "Django",
    "Event",
    "Experiment",
    "File",
    "GitHubChannel",
    "GitHubContext",
    "GitHubError",
    "GitHubEvent",
    "GiveUp",
    "IssueEvent",
    "Limits",
    "McpError",
    "Model",
    "NewSession",
    "OAuth",
    "OutcomeUnknown",
    "Price",
    "PullRequestEvent",
    "Reminder",
    "Repo",
    "Request",
    "Response",
    "RetryLater",
    "Sample",
    "Sandbox",
    "ScheduleContext",
    "ScriptTool",
    "SessionInfo",
    "Skip",
    "SlackChannel",
    "SlackError",
    "StatusEvent",
    "Telemetry",
    "Tool",
    "ToolError",
    "Trial",
    "TurnHandle",
    "TurnResult",
    "User",
    "Users",
    "Variant",
    "WorkflowRunEvent",
    "__version__",
    "bearer_auth",
    "by_caller",
    "by_session",
    "case",
    "events",
    "hmac_auth",
    "hook",
    "includes",
    "public",
    "read_fixture",
    "satisfies",
    "schedule",
    "serve",
    "tool",
]

if TYPE_CHECKING:
    from agentserve.client import ApiError, AsyncClient, Client
    from agentserve.integrations.github.errors import GitHubError
    from agentserve.integrations.github.payloads import (
        CheckRunEvent,
        CheckSuiteEvent,
        CommentEvent,
        GitHubEvent,
        IssueEvent,
        PullRequestEvent,
        StatusEvent,
        WorkflowRunEvent,
    )
    from agentserve.sdk.evals.cases import case
    from agentserve.sdk.evals.fixtures import read_fixture
    from agentserve.sdk.evals.matchers import includes, satisfies
    from agentserve.sdk.evals.trial import Trial
    from agentserve.sdk.github.channel import GitHubChannel
    from agentserve.sdk.github.context import GitHubContext
    from agentserve.server_handle import serve
else:
    # A tool's unit test should not pay for httpx, nor an agent for a channel that it lacks.
    _LATE = {
        "serve": "server_handle",
        **dict.fromkeys(("ApiError", "AsyncClient", "Client"), "client"),
        "Trial": "sdk.evals.trial",
        "case": "sdk.evals.cases",
        "includes": "sdk.evals.matchers",
        "satisfies": "sdk.evals.matchers",
        "read_fixture": "sdk.evals.fixtures",
        "GitHubChannel": "sdk.github.channel",
        "GitHubContext": "sdk.github.context",
        "GitHubError": "integrations.github.errors",
    }

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'agentserve' has no attribute {name!r}", name=name)
        module = _LATE.get(name, "integrations.github.payloads")
        return getattr(import_module(f"agentserve.{module}"), name)
