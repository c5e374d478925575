"""The server's settings. Each is an `AGENTSERVE_*` variable, and flags set those."""

from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AnyHttpUrl,
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

Pool = Literal["default", "cloud"]

_COMMAS = BeforeValidator(
    lambda value: value.replace(",", " ").split() if isinstance(value, str) else value
)


def _pairs(value: object) -> object:
    if not isinstance(value, str):
        return value
    pairs: dict[str, list[str]] = {}
    for pair in value.split(","):
        theirs, _, ours = map(str.strip, pair.rpartition("="))
        if not (theirs and ours):
            raise ValueError(f"{pair!r} is not of the form THEIR_GROUP=OUR_GROUP")
        pairs.setdefault(theirs, []).append(ours)
    return pairs


class StartError(Exception):
    """The server cannot start. The message names the cause and the fix."""


class Config(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="AGENTSERVE_", env_ignore_empty=True, use_attribute_docstrings=True
    )

    dir: Path = Path()
    """One agent's folder, or a folder of them."""
    state_root: Path | None = None
    """Where the database, the key and the workspaces live; `.agentserve/` in the served folder."""
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = Field(3000, ge=0, le=65535)
    """The port to listen on; 0 picks a free one."""
    workers: int = Field(1, ge=1, le=256)
    """How many nodes run behind the port, each on a core. More than one needs PostgreSQL."""
    mode: Literal["multi", "single"] = "multi"
    """`single` serves one agent with no `/<slug>` prefix."""
    dev: bool = False
    """Shows every session to every admitted caller, and prints a signed-in link."""
    reload: bool = False
    """Loads an agent again when one of its files is saved."""
    playground: bool = True
    """Serves the playground."""
    docs: bool = True
    """Serves the manual at `/docs/`, to anyone."""
    schedules: bool = True
    """Fires schedules when they are due. Under `--dev` none fires by itself."""
    listeners: bool = True
    """Runs the channels' background work: `on_start`, Slack's socket and GitHub's polling."""
    turns: bool = True
    """Runs turns, handlers and jobs. Off, the node only takes requests."""
    requests: bool = True
    """Takes requests. Off, as in `worker`, it answers only health checks, metrics and its jobs."""
    agents: Annotated[frozenset[str], NoDecode, _COMMAS] = frozenset()
    """The only agents that this node loads, with commas between them; all when unset."""
    pools: Annotated[frozenset[Pool], NoDecode, _COMMAS] = frozenset({"default"})
    """Whose turns it runs: `default`, `cloud` for agents with that runtime, or both."""
    public_url: AnyHttpUrl | None = None
    """The address that people use, behind a proxy. Loopback callers then need a credential."""
    trusted_proxies: Annotated[tuple[IPvAnyNetwork, ...], NoDecode, _COMMAS] = ()
    """The addresses or networks, with commas between them, whose `X-Forwarded-For` is trusted."""
    bearer_token: SecretStr | None = None
    """One shared token that admits its holders. Loopback callers then need it too."""
    allow_anonymous: bool = False
    """Admits anyone, for use behind a proxy that authenticates."""
    oidc_issuer: AnyHttpUrl | None = None
    """The OpenID Connect provider through which staff sign in. It needs the `oidc` extra."""
    oidc_client_id: str | None = None
    """The id of this server's client at that provider."""
    oidc_client_secret: SecretStr | None = None
    """That client's secret."""
    oidc_scopes: Annotated[frozenset[str], NoDecode, _COMMAS] = frozenset({"email", "profile"})
    """The scopes to ask for besides `openid`, with commas between them."""
    oidc_groups_claim: str = "groups"
    """The claim that lists a person's groups. Use dots for a nested claim."""
    oidc_groups: Annotated[dict[str, list[str]] | None, NoDecode, BeforeValidator(_pairs)] = None
    """Pairs such as `Support leads=operator`, with commas between them. Unset, names must match."""
    secret_key: SecretStr | None = None
    """Signs logins; generated in the state root when unset."""
    encryption_keys: SecretStr | None = None
    """Keys for stored secrets, with commas between them. The first encrypts, and all decrypt."""
    database_url: SecretStr | None = Field(None, validation_alias="DATABASE_URL")
    """A PostgreSQL URL; SQLite in the state root when unset."""
    redis_url: SecretStr | None = Field(None, validation_alias="REDIS_URL")
    """A Redis URL, through which nodes on PostgreSQL hear of each other's events at once."""
    archive_storage: SecretStr | None = None
    """An entry of Django's `STORAGES` as JSON, for deployed code; the state root when unset."""
    file_storage: SecretStr | None = None
    """An entry of `STORAGES` as JSON, for attachments and tools' files; else the state root."""
    log_format: Literal["text", "json"] = "text"
    """`json` writes one object a line, with session and turn ids."""
    retention_days: float | None = Field(None, gt=0, le=36_500)
    """Erases sessions that have been idle this long. Fractions work. Unset keeps everything."""
    slack_api_url: AnyHttpUrl = AnyHttpUrl("https://slack.com/api/")
    """Where Slack's Web API is. It is no secret of an agent, because the tokens are sent there."""
    email_url: SecretStr | None = None
    """The mail server for notifications, as in `smtp://USER:PASSWORD@HOST:587`."""
    email_from: str | None = None
    """The sender of notifications, as in `Approvals <approvals@example.com>`."""
    exit_with_stdin: bool = False
    """Shuts down when standard input closes, so that a child does not outlive its parent."""

    max_body_bytes: PositiveInt = 32 * 2**20
    """The largest request body."""
    max_vacuum_bytes: PositiveInt = 128 * 2**20
    """The largest SQLite database that is rewritten after a user's erasure, while writes wait."""
    max_message_chars: PositiveInt = 1_000_000
    """The longest message."""
    max_json_depth: int = Field(64, ge=4, le=128)
    """The deepest nesting in a JSON body."""
    max_json_values: PositiveInt = 1_000_000
    """The most values in a JSON body, counting every object, array, string, number and literal."""
    max_workspace_files: PositiveInt = 2000
    """The most `workspaceFiles` in one request."""
    max_attachments: PositiveInt = 10
    """The most files that come with one message."""
    max_attachment_bytes: PositiveInt = 20 * 2**20
    """The largest file that comes with a message."""
    max_tool_file_bytes: PositiveInt = 100 * 2**20
    """The largest total size of the files that one tool call returns."""
    max_user_upload_bytes: PositiveInt = 200 * 2**20
    """The most bytes that one end user may attach to messages in 24 hours."""
    max_visitor_upload_bytes: PositiveInt = 2**30
    """The most bytes that all visitors together may attach to messages in 24 hours."""
    max_queued_turns: PositiveInt = 10_000
    """The most turns that may wait for one agent, plus a tenth for callers with few waiting."""
    max_user_queued_turns: PositiveInt = 50
    """The most turns that one end user may have waiting for an agent."""
    max_tool_output_chars: PositiveInt = 100_000
    """Longer tool output goes to a workspace file."""
    max_memory_keys: PositiveInt = 10_000
    """The most keys in `ctx.kv` for each caller of an agent, and in its shared part."""
    max_reminders: PositiveInt = 100
    """The most reminders that a conversation may have pending, or set in 24 hours."""
    max_address_visitors: PositiveInt = 20
    """The most visitors' tokens that one address, or one IPv6 /64, gets for an agent in an hour."""
    max_node_turns: PositiveInt = 2000
    """The most turns that this process runs at once."""
    max_node_file_bytes: PositiveInt = 64 * 2**20
    """The most bytes of large files that this process sends to models at once. The rest wait."""
    max_user_turns: PositiveInt = 4
    """The most turns that this process runs at once for one end user."""
    max_visitor_turns: PositiveInt = 100
    """The most turns that this process runs at once for all visitors together."""
    max_user_streams: PositiveInt = 20
    """The most streams that one end user may have open on this process."""
    max_visitor_streams: PositiveInt = 2000
    """The most streams that all visitors together may have open on this process."""
    max_source_bytes: PositiveInt = 256 * 2**20
    """The largest agent folder that can be deployed, unpacked."""
    max_source_files: PositiveInt = 20_000
    """The most files and folders in an agent folder that is deployed."""
    max_node_deliveries: PositiveInt = 200
    """The most handlers, hooks and deferred functions that this process runs at once."""
    delivery_attempts: PositiveInt = 12
    """How often a handler is tried before its delivery fails."""
    delivery_backoff_seconds: PositiveFloat = 2
    """The wait after a handler's first failure. It doubles each time, up to an hour."""
    build_seconds: int = Field(900, gt=0, le=36_000)
    """How long a build may take."""
    import_seconds: PositiveFloat = 60
    """How long an agent's imports may take."""
    host_idle_seconds: PositiveFloat = 600
    """How long an agent's process may be idle before it exits."""
    request_threads: PositiveInt = 8
    """Threads that answer requests. Each keeps one database connection."""
    job_workers: PositiveInt = 2
    """The most background jobs that this node runs at once. Cloud turns have the same limit."""
    job_idle_seconds: NonNegativeFloat = 60
    """How long the job processes stay after the last job."""
    lease_seconds: PositiveFloat = 15
    """How long a silent node keeps its turns."""
    shutdown_grace_seconds: NonNegativeFloat = 20
    """How long requests, running tools and jobs get to finish after SIGTERM."""
    stalled_reader_seconds: PositiveFloat = 60
    """How long a stream's reader may stop reading before it is dropped."""

    @model_validator(mode="after")
    def _check_role(self) -> Self:
        if not (self.turns or self.requests):
            raise StartError("A worker runs turns. Unset AGENTSERVE_TURNS.")
        if not (self.database_url or (self.turns and self.requests)):
            raise StartError(
                "`worker` and `serve --no-turns` are parts of a cluster, which needs PostgreSQL. "
                "Set DATABASE_URL, or use plain `serve`, which does everything."
            )
        return self

    def serves(self, agent: str) -> bool:
        return not self.agents or agent in self.agents

    @cached_property
    def state(self) -> Path:
        return (self.state_root or self.dir / ".agentserve").expanduser().resolve()


def as_variable(value: object) -> str:
    """Spell a setting as the environment holds it."""
    if isinstance(value, list | tuple | set | frozenset):
        return ",".join(value)
    return str(int(value) if isinstance(value, bool) else value)


@cache
def get_config() -> Config:
    try:
        return Config()
    except ValidationError as error:
        problems = [f"AGENTSERVE_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors()]
        raise StartError("\n".join(problems)) from None
