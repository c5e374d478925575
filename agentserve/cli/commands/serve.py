"""`serve`, `dev`, `worker` and `manage`: the commands that run Django in this process."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Context, Option
from typer.core import TyperCommand

from agentserve.cli.in_process import use_settings
from agentserve.cli.options import HERE, Dir, StateRoot
from agentserve.cli.terminal import note, say
from agentserve.config import get_config


def _flag(name: str, help: str, **more: Any) -> Any:
    twin = f"AGENTSERVE_{name.upper().replace('-', '_')}"
    return Option(f"--{name}", envvar=twin, help=help, **more)


Host = Annotated[
    str | None, _flag("host", "The address to listen on; 127.0.0.1 by default.", metavar="HOST")
]
Port = Annotated[
    int | None, _flag("port", "3000 by default; 0 picks a free one.", min=0, max=65535, metavar="N")
]
Workers = Annotated[
    int | None,
    _flag("workers", "Run this many nodes on PostgreSQL; 1 by default.", min=1, metavar="N"),
]
Mode = Annotated[
    Literal["multi", "single"] | None,
    _flag("mode", "multi (the default): each agent at /SLUG. single: one, at /.", metavar="MODE"),
]
Dev = Annotated[bool, _flag("dev", "Print a signed-in link, and show every caller's sessions.")]
RequiredToken = Annotated[
    str | None, _flag("bearer-token", "Require this token, on loopback too.", metavar="TOKEN")
]
AllowAnonymous = Annotated[
    bool, _flag("allow-anonymous", "Admit anyone: for use behind a proxy that authenticates.")
]
PublicUrl = Annotated[
    str | None, _flag("public-url", "The URL at which callers reach the server.", metavar="URL")
]
NoPlayground = Annotated[bool, _flag("no-playground", "Do not serve the playground.")]
NoDocs = Annotated[bool, _flag("no-docs", "Do not serve the manual.")]
NoSchedules = Annotated[bool, _flag("no-schedules", "Do not fire schedules from this process.")]
NoTurns = Annotated[bool, _flag("no-turns", "Only take requests, and leave the rest to workers.")]
Agents = Annotated[
    list[str] | None, Option("--agent", help="Load only this agent. Repeats.", metavar="SLUG")
]
Pools = Annotated[
    list[str] | None,
    Option("--pool", help="Run this pool's turns: default or cloud. Repeats.", metavar="POOL"),
]
LogFormat = Annotated[
    Literal["text", "json"] | None,
    _flag("log-format", "text (the default) or json.", metavar="FORMAT"),
]


def serve(
    folder: Dir = HERE,
    host: Host = None,
    port: Port = None,
    workers: Workers = None,
    state_root: StateRoot = None,
    mode: Mode = None,
    dev: Dev = False,
    bearer_token: RequiredToken = None,
    allow_anonymous: AllowAnonymous = False,
    public_url: PublicUrl = None,
    no_playground: NoPlayground = False,
    no_docs: NoDocs = False,
    no_schedules: NoSchedules = False,
    no_turns: NoTurns = False,
    agents: Agents = None,
    pools: Pools = None,
    log_format: LogFormat = None,
) -> None:
    """Serve an agent, or a folder of agents."""
    _run_server(
        dir=folder,
        host=host,
        port=port,
        workers=workers,
        state_root=state_root,
        mode=mode,
        dev=dev or None,
        bearer_token=bearer_token,
        allow_anonymous=allow_anonymous or None,
        public_url=public_url,
        playground=False if no_playground else None,
        docs=False if no_docs else None,
        schedules=False if no_schedules else None,
        turns=False if no_turns else None,
        agents=agents or None,
        pools=pools or None,
        log_format=log_format,
    )


def worker(
    folder: Dir = HERE,
    state_root: StateRoot = None,
    agents: Agents = None,
    pools: Pools = None,
    host: Host = None,
    port: Annotated[
        int, _flag("port", "For health checks; 0 picks a free one.", min=0, max=65535, metavar="N")
    ] = 0,
    workers: Workers = None,
    public_url: PublicUrl = None,
    no_schedules: NoSchedules = False,
    log_format: LogFormat = None,
) -> None:
    """Run a cluster's turns and jobs, and take no requests."""
    _run_server(
        dir=folder,
        state_root=state_root,
        requests=False,
        agents=agents or None,
        pools=pools or None,
        host=host,
        port=port,
        workers=workers,
        public_url=public_url,
        schedules=False if no_schedules else None,
        log_format=log_format,
    )


def dev(
    path: Annotated[
        Path | None,
        Argument(metavar="PATH", exists=True, file_okay=False, help="The same as --dir."),
    ] = None,
    folder: Dir = HERE,
    host: Host = None,
    port: Port = None,
    state_root: StateRoot = None,
    mode: Mode = None,
    bearer_token: RequiredToken = None,
    log_format: LogFormat = None,
) -> None:
    """Serve, reload on save, and print a signed-in link."""
    _run_server(
        dir=path or folder,
        host=host,
        port=port,
        state_root=state_root,
        mode=mode,
        dev=True,
        reload=True,
        pools=["default", "cloud"],
        bearer_token=bearer_token,
        log_format=log_format,
    )


class PassThrough(TyperCommand):
    """Takes its own options and leaves every other argument, `--help` and `--` too, as it is."""

    allow_extra_args = True
    ignore_unknown_options = True

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args != ["--help"]:
            ctx.help_option_names = []
        if "--" in args:
            # The parser swallows the first one.
            args.insert(args.index("--"), "--")
        return super().parse_args(ctx, args)


def manage(ctx: Context, folder: Dir = HERE, state_root: StateRoot = None) -> None:
    """Run one of Django's commands on a state root.

    Every other argument goes to Django: `agentserve manage help` lists its commands.
    """
    if not ctx.args:
        say(ctx.get_help())
        return
    use_settings(dir=folder, state_root=state_root)
    from agentserve.bootstrap import prepare

    if not get_config().state.exists():
        note(f"Making a new state root, {get_config().state}. For a server's, pass its --dir.")
    prepare()
    from django.core.management import execute_from_command_line

    execute_from_command_line(["agentserve manage", *ctx.args])


def _run_server(**flags: object) -> None:
    use_settings(**flags)
    from agentserve.server.start import run

    run()
