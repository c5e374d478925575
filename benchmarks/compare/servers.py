"""The servers that are compared, and the command that starts each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from benchmarks.compare import dialects, peer_dialects, workload

AGENTS = workload.AGENTS
PEERS = Path(__file__).parent / "peers"

Role = Literal["ours", "peer", "direct"]


class Unavailable(Exception):
    """A server could not be installed, started or measured. The report gives this reason."""


@dataclass(frozen=True)
class Server:
    name: str
    label: str
    role: Role
    dialect: type[dialects.Conversation]
    # What follows `python` or `node`, with {port}, {installed} and {workload} filled in. It runs
    # in an empty folder.
    arguments: tuple[str, ...]
    ready_path: str
    env: Mapping[str, str] = field(default_factory=dict)
    # Written to that folder, which is also its home.
    files: Mapping[str, str] = field(default_factory=dict)
    # Where another setting gives the first text sooner, that measure uses it.
    first_text_dialect: type[dialects.Conversation] | None = None
    uses_services: bool = False
    runtime: Literal["python", "node"] = "python"
    oldest_python: tuple[int, int] = (3, 11)
    by_default: bool = True
    has_heavy_agent: bool = True


_PORT = ("--port", "{port}")
STATE_AND_PORT = ("--state-root", "state", *_PORT)


def serve_arguments(folder: str | Path) -> tuple[str, ...]:
    return ("-m", "agentserve", "serve", "--dir", str(folder), *STATE_AND_PORT)


def _uvicorn(app: str, *options: str) -> tuple[str, ...]:
    return ("-m", "uvicorn", app, "--no-access-log", *options, *_PORT)


OURS = Server(
    "agentserve",
    "agentserve, SQLite",
    "ours",
    dialects.EndUser,
    serve_arguments(f"{{workload}}/{workload.AGENT}"),
    "/readyz",
    # By default one user starts 8 turns a second at most, which is all that a long session
    # would then measure.
    env={"USERS_KEY": workload.USERS_KEY, "AGENTSERVE_MAX_USER_TURNS": "500"},
    files={
        f"{name}/{workload.AGENT}/{path}": text
        for name in get_args(workload.Workload)
        for path, text in workload.agent_files(name).items()
    },
)
OURS_ON_SERVICES = replace(
    OURS,
    name="agentserve-postgres",
    label="agentserve, PostgreSQL and Redis",
    env={**OURS.env, "AGENTSERVE_SECRET_KEY": f"{workload.USERS_KEY}, too"},
    uses_services=True,
)
OURS_WITH_WORKERS = replace(
    OURS_ON_SERVICES,
    name="agentserve-workers",
    label="agentserve, PostgreSQL and Redis, 2 workers",
    arguments=(*OURS.arguments, "--workers", "2"),
    by_default=False,
)
AGNO = Server(
    "agno",
    "Agno, SQLite",
    "peer",
    peer_dialects.Agno,
    _uvicorn("app:app", "--app-dir", str(PEERS / "agno")),
    "/health",
    env={"AGNO_TELEMETRY": "false", "PYTHONPATH": str(PEERS)},
)
PYDANTIC_AI = Server(
    "pydantic-ai",
    "Pydantic AI, SQLite",
    "peer",
    peer_dialects.PydanticAi,
    _uvicorn("pydantic_app:app", "--app-dir", str(PEERS / "pydantic-ai")),
    "/health",
    env={"PYTHONPATH": str(PEERS)},
    first_text_dialect=peer_dialects.PydanticAiUnmerged,
)
MASTRA = Server(
    "mastra",
    "Mastra, LibSQL",
    "peer",
    peer_dialects.Mastra,
    ("{installed}/.mastra/output/index.mjs",),
    "/health",
    env={"MASTRA_TELEMETRY_DISABLED": "1"},
    runtime="node",
)
EVE = Server(
    "eve",
    "eve, SQLite",
    "peer",
    peer_dialects.Eve,
    ("{installed}/agents/{workload}/.output/server/index.mjs",),
    "/eve/v1/health",
    env={"EVE_TELEMETRY_DISABLED": "1"},
    runtime="node",
)
AI_SDK = Server(
    "ai-sdk",
    "AI SDK, no storage",
    "peer",
    peer_dialects.AiSdk,
    ("{installed}/server.js",),
    "/health",
    runtime="node",
)
ADK = Server(
    "adk",
    "Google ADK, SQLite",
    "peer",
    peer_dialects.Adk,
    (
        *("-m", "google.adk.cli", "api_server", str(PEERS / "adk" / "agents")),
        *("--no-reload", "--auto_create_session", "--log_level", "warning", *_PORT),
        *("--session_service_uri", "sqlite:///adk.db", "--artifact_service_uri", "memory://"),
    ),
    "/health",
    files={".adk/config.json": '{"telemetry": false}'},
    by_default=False,
    has_heavy_agent=False,
)
AEGRA = Server(
    "aegra",
    "Aegra, PostgreSQL and Redis",
    "peer",
    peer_dialects.Aegra,
    _uvicorn("aegra_api.main:app"),
    "/health",
    env={
        "AEGRA_CONFIG": str(PEERS / "aegra" / "aegra.json"),
        "REDIS_BROKER_ENABLED": "true",
        "N_JOBS_PER_WORKER": "100",
        "LANGSMITH_TRACING": "false",
        "LOG_LEVEL": "WARNING",
    },
    uses_services=True,
    oldest_python=(3, 12),
    by_default=False,
    has_heavy_agent=False,
)
DIRECT = Server(
    "direct",
    "No server in between",
    "direct",
    dialects.Direct,
    (str(Path(__file__).with_name("model.py")), *_PORT),
    "/",
)

_PEERS = (AI_SDK, AGNO, PYDANTIC_AI, MASTRA, EVE, ADK, AEGRA)
_OURS = (OURS, OURS_ON_SERVICES, OURS_WITH_WORKERS)
SERVERS = {server.name: server for server in (*_OURS, DIRECT, *_PEERS)}
