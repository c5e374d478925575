"""`slack init`, `manifest` and `doctor`: from an agent's folder to a working Slack app."""

import asyncio
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from pydantic import ValidationError
from typer import Exit, Option, Typer

from agentserve.cli.in_process import stored_secrets, use_settings
from agentserve.cli.options import HERE, AlwaysJson, Dir, Json, Slug, StateRoot
from agentserve.cli.project.folders import loaded, only_agent
from agentserve.cli.remote.connection import Target
from agentserve.cli.terminal import CliError, UsageError, note, say, say_json, say_table
from agentserve.config import get_config
from agentserve.loader import Project
from agentserve.loader.declarations.channels import id_fault
from agentserve.sdk.slack.channel_template import channel_source
from agentserve.sdk.slack.options import SlackOptions
from channels_app.slack import manifest as manifests

app = Typer(help="Connect an agent to Slack.", no_args_is_help=True, rich_markup_mode=None)

Which = Annotated[
    str | None,
    Option("--channel", metavar="ID", help="The Slack channel's file, where there are several."),
]
_FLAGS = {"env_prefix": "--env-prefix", "approvers": "--approver"}


@app.command()
def init(
    approvers: Annotated[
        list[str] | None,
        Option(
            "--approver",
            metavar="MEMBER_ID",
            help="A member who may approve in Slack. Repeat it for several.",
        ),
    ] = None,
    env_prefix: Annotated[
        str, Option("--env-prefix", metavar="PREFIX", help="How the tokens' names begin.")
    ] = "SLACK",
    channel: Annotated[
        str, Option("--channel", metavar="ID", help="The new file's name, without .py.")
    ] = "slack",
    folder: Dir = HERE,
    slug: Slug = None,
    json: Json = False,
) -> None:
    """Add a Slack channel to an agent, and say how to make its app.

    It writes one file in agent/channels/, and overwrites nothing.
    """
    if fault := id_fault(channel):
        raise UsageError(f"--channel: {fault}.")
    try:
        text = channel_source(approvers or (), env_prefix)
    except ValidationError as invalid:
        faults = (f"{_FLAGS[str(e['loc'][0])]}: {e['msg']}." for e in invalid.errors())
        raise UsageError(" ".join(faults)) from None
    root = only_agent(folder, slug)
    loaded(root)
    file = root / "agent" / "channels" / f"{channel}.py"
    _create(file, text)
    project = loaded(root)
    options = _chosen(project, channel)
    link = manifests.creation_link(manifests.manifest(project, options, dev=True))
    names = options.token_names
    if json:
        return say_json({"ok": True, "file": str(file), "secrets": names, "url": link})
    say(str(file))
    target = Target(folder, slug=slug)
    which = ["--channel", channel] * (len(manifests.slack_channels(project)) > 1)
    note(
        f"\n1. Create an app for development, in your workspace:\n\n{link}\n\n"
        "2. Under Basic Information, generate an app-level token with the scope "
        f"connections:write.\n   Put it in {root / '.env'} as {names.app}.\n"
        f"3. Under Install App, install it. Put its bot token there as {names.bot}.\n"
        f"4. Run: {target.command('slack', 'doctor', *which)}\n\n"
        f"A server needs an app of its own: {target.command('slack', 'manifest', *which)}"
    )


@app.command()
def manifest(
    env: Annotated[
        Literal["dev", "prod"],
        Option("--env", metavar="ENV", help="prod, or dev for a second app with its own name."),
    ] = "prod",
    link: Annotated[
        bool, Option("--link", help="Print the address of Slack's form, filled in with it.")
    ] = False,
    channel: Which = None,
    folder: Dir = HERE,
    slug: Slug = None,
    json: AlwaysJson = False,
) -> None:
    """Print the manifest of the Slack app that the channel needs.

    It asks for the scopes and events that the channel's options use, and no others.
    """
    project = loaded(only_agent(folder, slug))
    made = manifests.manifest(project, _chosen(project, channel), dev=env == "dev")
    if link and not json:
        say(manifests.creation_link(made))
    else:
        say_json({"url": manifests.creation_link(made)} if link else made)


@app.command()
def doctor(
    channel: Which = None,
    folder: Dir = HERE,
    state_root: StateRoot = None,
    slug: Slug = None,
    json: Json = False,
) -> None:
    """Check the tokens, scopes, watched channels and approvers against Slack.

    It reads the tokens as a server on this folder would: from the state root's secrets, the
    environment or .env. It posts nothing and opens no socket.
    """
    from channels_app.slack.doctor import diagnose

    root, target = only_agent(folder, slug), Target(folder, state_root, slug=slug)
    use_settings(dir=target.served, state_root=target.state)
    project = loaded(root, stored_secrets(root.name) if get_config().state.is_dir() else None)
    checks = asyncio.run(diagnose(project, _chosen(project, channel)))
    ok = all(check.outcome != "failed" for check in checks)
    if json:
        say_json({"ok": ok, "checks": [asdict(check) for check in checks]})
    else:
        say_table(("CHECK", "RESULT", ""), ((c.name, c.outcome, c.message) for c in checks))
    raise Exit(0 if ok else 1)


def _create(file: Path, text: str) -> None:
    try:
        file.parent.mkdir(exist_ok=True)
        with file.open("x", encoding="utf-8") as opened:
            opened.write(text)
    except FileExistsError as error:
        raise CliError(f"{error.filename} already exists. Nothing was changed.") from None
    except OSError as error:
        raise CliError(f"Cannot write {file}: {error.strerror}.") from None


def _chosen(project: Project, wanted: str | None) -> SlackOptions:
    found = manifests.slack_channels(project)
    if not found:
        raise CliError(f"{project.slug} has no Slack channel. Add one: agentserve slack init")
    if len(chosen := [each for name, each in found.items() if wanted in (None, name)]) != 1:
        raise UsageError(f"Name the Slack channel with --channel: {', '.join(found)}.")
    return chosen[0].settings
