"""`github forward`: live events for a server that GitHub cannot reach."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress
from json import dumps
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from agentserve.cli.github.channel_config import (
    ChannelConfig,
    ChannelId,
    check_known,
    find,
    names,
    outcome,
    route,
)
from agentserve.cli.remote.connection import LOCAL, Target, target_options
from agentserve.cli.terminal import UsageError, note, say
from agentserve.client import ApiError
from agentserve.integrations.github.access import REPOSITORY
from agentserve.integrations.github.errors import GitHubError

if TYPE_CHECKING:  # It brings httpx, which `--help` does without.
    from agentserve.sdk.github.client import GitHub

Deliver = Callable[[str, str, bytes], bool]


@target_options("folder", "state_root", "slug", "url", "token")
def forward(
    repositories: Annotated[
        list[str] | None,
        Argument(metavar="[OWNER/REPO...]", help="By default, those that the channel names."),
    ] = None,
    events: Annotated[
        str | None,
        Option(
            "--events",
            metavar="NAMES",
            help="Comma-separated events. By default, those that the channel handles.",
        ),
    ] = None,
    poll: Annotated[
        float | None,
        Option("--poll", metavar="SECONDS", min=0.01, help="Poll this often instead of using gh."),
    ] = None,
    channel: ChannelId = None,
    target: Target = LOCAL,
) -> None:
    """Relay live events from GitHub to a running server, until Ctrl-C.

    It runs `gh webhook forward`, which needs `gh extension install cli/gh-webhook` and admin
    rights on the repository. --poll needs neither.
    """
    from agentserve.cli.github.relay import relay
    from channels_app.github.replay import headers_for

    setting = find(target, channel)
    chosen = _repositories(setting, repositories)
    wanted = names(events) or setting.channel.github_events or ["*"]
    if poll and events and wanted != ["*"]:
        check_known(wanted, "polled")
    # As after Ctrl-C, so that no `gh` is left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with route(target, setting) as send, suppress(KeyboardInterrupt):

        def deliver(event: str, delivery: str, body: bytes) -> bool:
            try:
                answer = send(body, headers_for(event, delivery, body, setting.secret))
            except ApiError as error:
                note(f"{event}: not delivered. {error}")
                return False
            say(f"{event}: {outcome(answer)}")
            return True

        if poll:
            setting.ask(lambda github: _poll(github, chosen, wanted, poll, deliver))
        else:
            relay(setting.env, chosen, wanted, deliver)


def _repositories(setting: ChannelConfig, given: list[str] | None) -> list[str]:
    try:
        chosen = given or setting.channel.settings.named(setting.env)
    except GitHubError as error:
        raise UsageError(str(error)) from None
    if not chosen or not all(map(REPOSITORY.fullmatch, chosen)):
        raise UsageError("Name each repository as OWNER/REPO.")
    return chosen


async def _poll(
    github: "GitHub", repositories: list[str], events: list[str], seconds: float, deliver: Deliver
) -> None:
    from channels_app.github.poller import Poll

    cursors: dict[str, Any] = {}
    while True:
        for name in repositories:
            poll = Poll(
                github.within(name), lambda event, _: {event, "*"} & {*events}, cursors.get(name)
            )
            try:
                changes = await poll.changes()
            except GitHubError as error:
                if not error.passing:
                    raise
                note(f"{name}: {error}")
                continue
            if name not in cursors:
                note(f"Forwarding {', '.join(events)} from {name}.")
            # What the server did not take is found again, and it drops the repeats.
            if all(deliver(each.event, each.id, dumps(each.payload).encode()) for each in changes):
                cursors[name] = poll.cursor
        await asyncio.sleep(seconds)
