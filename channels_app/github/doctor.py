"""The read-only checks of `github doctor`."""

from collections.abc import AsyncIterator, Mapping
from typing import Literal, NamedTuple

from agentserve.integrations.github import access
from agentserve.integrations.github.accounts import AppAccount
from agentserve.integrations.github.errors import GitHubError
from agentserve.sdk.github.channel import GitHubChannel
from agentserve.sdk.github.client import GitHub

_FEW_REQUESTS = 100


class Finding(NamedTuple):
    check: str
    result: Literal["ok", "warning", "failed"]
    text: str


async def diagnose(
    channel: GitHubChannel, env: Mapping[str, str], github: GitHub
) -> AsyncIterator[Finding]:
    settings = channel.settings
    if channel.webhook_secret(env):
        yield Finding("webhook secret", "ok", f"{settings.secret} is set.")
    else:
        text = f"{settings.secret} is not set, so only direct loopback deliveries are taken."
        yield Finding("webhook secret", "warning", text)
    named = settings.named(env)
    if listed := settings.allowlist(env):
        polled = "" if named else " Polling needs each one by name."
        yield Finding("allowlist", "ok", f"{', '.join(listed)}.{polled}")
    else:
        text = f"Any repository is admitted, and none is polled. Set {access.REPOSITORIES}."
        yield Finding("allowlist", "warning", text)
    try:
        account, login = github.account, await github.login()
    except GitHubError as error:
        yield Finding("credentials", "failed", str(error))
        return
    yield Finding("credentials", "ok", f"{login} at {account.api_url}, from {account.source}.")
    if not isinstance(account, AppAccount):
        text = "Only an App's token can be narrowed. This one keeps all its rights."
        yield Finding("permissions", "warning", text)
        if settings.check_run:
            yield Finding("check runs", "failed", "GitHub takes check runs from Apps only.")
    for name in named:
        try:
            async for finding in _repository(channel, github.within(name), name):
                yield finding
        except GitHubError as error:
            yield Finding(name, "failed", str(error))


async def _repository(channel: GitHubChannel, github: GitHub, name: str) -> AsyncIterator[Finding]:
    answer = await github.request("GET", "")
    if (now := answer.data["full_name"]).lower() != name.lower():
        yield Finding(name, "failed", f"It is now called {now}, which deliveries will name.")
        return
    # An Enterprise Server may have no rate limit.
    left = int(answer.headers.get("x-ratelimit-remaining", -1))
    text = "It can be read." + (f" {left:,} requests are left this hour." if left >= 0 else "")
    yield Finding(name, "warning" if 0 <= left < _FEW_REQUESTS else "ok", text)
    if not isinstance(account := github.account, AppAccount):
        if not answer.data.get("permissions", {}).get("push"):
            text = "The token's owner cannot push, so it cannot check who has write access."
            yield Finding(name, "warning", text)
        return
    installed = await account.installation(github.http(), name)
    held = access.narrowed(github.permissions, installed["permissions"])
    for option, names in channel.settings.needs.items():
        if all(held.get(each) != "write" for each in names):
            yield Finding(name, "failed", f"{option} needs the App's {names[0]}: write.")
    if lacking := [f"{k}: {v}" for k, v in github.permissions.items() if held.get(k) != v]:
        yield Finding(name, "warning", f"The App was not granted {', '.join(lacking)}.")
    if unsent := sorted(set(channel.github_events) - {"*", *installed["events"]}):
        text = f"The App's webhook does not send {', '.join(unsent)}. Polling needs no webhook."
        yield Finding(name, "warning", text)
