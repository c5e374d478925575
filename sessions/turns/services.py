"""What the turns of one process share, and the context that a tool is handed."""

import json
import logging
import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, cast

from agentserve import Context, SessionInfo
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.connections.manager import connection_manager
from agentserve.harness.sandbox.egress import ToolClients
from agentserve.loader import Project
from agentserve.providers.client import ModelClient
from agentserve.providers.recordings import FOLDER_VARIABLE
from agentserve.sdk.context_parts.kv import KeyValueStore
from agentserve.sdk.context_parts.mcp import Mcp
from agentserve.sdk.principals import user_of
from agentserve.sdk.users import User
from sessions.lifecycle.queue import Claim
from sessions.log.transaction import Log
from sessions.models import Session
from sessions.turns.files.memory_budget import MemoryBudget
from sessions.turns.journal import Journal


@dataclass
class Services:
    """`agentserve.server.turn_services` builds it."""

    open_store: Callable[[str, SessionInfo], KeyValueStore]
    """Makes `ctx.kv` for an agent's slug and a session."""
    context_parts: Mapping[str, Callable[[Project, Context], Any]]
    """What later apps add to a context, such as `ctx.github`. Each is made on first use."""
    around_call: Callable[[Claim, str], AbstractAsyncContextManager[None]]
    """Given a turn's claim and a call's id, what the tool runs inside."""
    prepare_turn: Callable[[Journal, "Services"], Awaitable[Project]]
    """Makes a cloud turn's checkouts, and returns the project that the turn runs."""
    models: ModelClient = field(default_factory=ModelClient)
    clients: ToolClients = field(default_factory=ToolClients)
    file_memory: MemoryBudget = field(default_factory=MemoryBudget)

    async def add_mcp_tools(self, project: Project) -> Project:
        """Return the project with the tools that are known only while it runs."""
        return await connection_manager.add_tools(project)

    def models_for(self, project: Project, log: Log) -> ModelClient:
        """On the server that `eval --record` or `--replay` starts, a recorder wraps the client."""
        if not (log.eval and (folder := os.environ.get(FOLDER_VARIABLE))):
            return self.models
        from agentserve.providers.recordings.shared_folder import recorder_of

        # These two name the author's own subagents and skills, which a replay must compare.
        builtins = {name for name, tool in project.tools.items() if tool.builtin} - {
            "task",
            "skill",
        }
        return recorder_of(folder, log.trial).client(
            self.models, project.agent.model, log.id, log.key, builtins
        )

    def context(
        self,
        project: Project,
        session: SessionInfo,
        call_id: str,
        workspace: Path | None,
        on_progress: Callable[[str], Awaitable[object]] | None = None,
        state: Mapping[str, Any] | None = None,
    ) -> Context:
        return Context(
            call_id=call_id,
            workspace=workspace,
            on_progress=on_progress,
            state=state,
            **self.context_arguments(project, session),
        )

    def context_arguments(self, project: Project, session: SessionInfo) -> dict[str, Any]:
        """Return the arguments that a tool's context and a channel's have in common."""
        return {
            "session": session,
            "secrets": project.secrets,
            "http": partial(self.clients.get, project.agent.egress_domains),
            "egress_domains": project.agent.egress_domains,
            "log": logging.getLogger(f"agentserve.agent.{project.slug}"),
            "store": self.open_store(project.slug, session),
            "mcp": Mcp(partial(connection_manager.clients, project), dry_run=session.dry_run),
            "hidden": [get_config().state],
            "parts": lambda name, ctx: self.context_parts[name](project, ctx),
        }

    async def close(self) -> None:
        await self.models.aclose()
        await self.clients.aclose()
        await connection_manager.close()


def session_info(
    session: Log | Session, sender: str | None = None, user: User | None = None
) -> SessionInfo:
    return SessionInfo(
        id=session.id,
        channel=session.channel,
        key=session.key,
        principal=session.owner,
        sender=sender,
        user=user or user_of(sender or ""),
        dry_run=session.dry_run,
        as_of=session.as_of,
        abs=json.loads(session.abs) if session.abs else {},
        eval=cast(Any, session.eval or None),
        url=catalog.playground_url(session.agent, session.id),
    )
