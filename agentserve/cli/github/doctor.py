"""`github doctor`: whether a GitHub channel is set up to work."""

import uuid
from typing import TYPE_CHECKING

from typer import Exit

from agentserve.cli.github.channel_config import ChannelConfig, ChannelId, find, route
from agentserve.cli.options import Json
from agentserve.cli.remote.connection import LOCAL, Target, target_options
from agentserve.cli.terminal import CliError, say_json, say_table

if TYPE_CHECKING:  # It brings httpx, which `--help` does without.
    from agentserve.sdk.github.client import GitHub
    from channels_app.github.doctor import Finding


@target_options("folder", "slug", "url", "prod", "token")
def doctor(channel: ChannelId = None, target: Target = LOCAL, json: Json = False) -> None:
    """Check the credentials, the repositories, the permissions and the webhook's secret.

    It reads the environment and .env, not a server's stored secrets, and writes nothing to GitHub.
    With --url or --prod it also sends that server a signed ping.
    """
    from channels_app.github.doctor import Finding, diagnose

    setting = find(target, channel)

    async def collect(github: "GitHub") -> list[Finding]:
        return [each async for each in diagnose(setting.channel, setting.env, github)]

    if setting.slug:
        handles = ", ".join(setting.channel.github_events)
        first = Finding("channel", "ok", f"{setting.slug}/{setting.id} handles {handles}.")
    else:
        advice = "Put `channel = GitHubChannel()` in agent/channels/github.py."
        first = Finding("channel", "failed", f"No agent in this folder has one. {advice}")
    findings = [first, *setting.ask(collect)]
    if target.is_remote:
        findings.append(_ping(target, setting))
    ok = all(each.result != "failed" for each in findings)
    if json:
        say_json({"ok": ok, "checks": [each._asdict() for each in findings]})
    else:
        say_table(("CHECK", "RESULT", "DETAIL"), findings)
    raise Exit(0 if ok else 1)


def _ping(target: Target, setting: ChannelConfig) -> "Finding":
    from channels_app.github.doctor import Finding
    from channels_app.github.replay import headers_for

    body = b'{"zen": "Sent by agentserve github doctor."}'
    try:
        with route(target, setting) as send:
            send(body, headers_for("ping", str(uuid.uuid4()), body, setting.secret))
    except CliError as failure:
        return Finding("server", "failed", str(failure))
    return Finding("server", "ok", "It took a ping.")
