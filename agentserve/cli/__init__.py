"""The `agentserve` command. Slow libraries are imported by the commands that need them."""

import io
import sys
from typing import Annotated

import typer

from agentserve import __version__
from agentserve.backup import BackupError
from agentserve.cli import evals, github
from agentserve.cli.commands import (
    agent_folder,
    approvals,
    backup,
    deploy,
    deployments,
    docs,
    login,
    logs,
    mcp,
    run,
    secrets,
    serve,
    sessions,
    skills,
    slack,
)
from agentserve.cli.terminal import CliError, note, say
from agentserve.config import StartError
from agentserve.loader import LoadError

app = typer.Typer(
    name="agentserve",
    help="Write, run and serve AI agents.",
    no_args_is_help=True,
    add_completion=False,
    # Plain text starts faster, and nothing quoted in an error can be taken for markup.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

app.command()(agent_folder.init)
app.command()(agent_folder.validate)
app.command()(agent_folder.info)
app.command()(skills.install_skills)
app.command()(serve.dev)
app.command()(serve.serve)
app.command()(serve.worker)
app.command()(docs.playground)
app.command()(docs.docs)
app.command()(run.run)
app.command()(run.chat)
app.command()(run.call)
app.command()(approvals.approvals)
app.command()(sessions.sessions)
app.command()(sessions.cost)
app.command()(sessions.trajectory)
app.add_typer(evals.app, name="eval")
app.command()(login.login)
app.command()(login.logout)
app.command()(login.whoami)
app.command()(deploy.deploy)
app.command()(deployments.deployments)
app.command()(deployments.deployment)
app.command()(deploy.rollback)
app.command()(deployments.stop)
app.command()(deployments.start)
app.command()(deployments.delete)
app.command()(deployments.rotate_token)
app.command()(logs.logs)
app.add_typer(secrets.app, name="secrets")
app.add_typer(mcp.app, name="mcp")
app.add_typer(github.app, name="github")
app.add_typer(slack.app, name="slack")
app.command()(backup.backup)
app.command()(backup.restore)
app.command(cls=serve.PassThrough)(serve.manage)


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"agentserve {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Holds the options that come before a command."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="agentserve")
    except (CliError, StartError, LoadError, BackupError) as failure:
        note(f"Error: {failure}")
        sys.exit(failure.exit_code if isinstance(failure, CliError) else 1)
