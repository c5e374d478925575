"""Checks a channel's set-up against Slack. It posts nothing, and opens no socket.

A second socket would be handed some of the events that are meant for the server.
"""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal
from urllib.parse import parse_qs, urlsplit

from agentserve.integrations.slack.api import Api, SlackError
from agentserve.loader import Project
from agentserve.sdk.slack.options import SlackOptions
from channels_app.slack.manifest import scopes


@dataclass(frozen=True)
class DoctorCheck:
    name: str
    outcome: Literal["ok", "warning", "failed"]
    message: str


async def diagnose(project: Project, options: SlackOptions) -> list[DoctorCheck]:
    tokens = options.tokens(project.env)
    if faults := options.token_faults(tokens):
        return [DoctorCheck("Tokens", "failed", fault) for fault in faults]
    async with Api(tokens.bot) as bot, Api(tokens.app) as app:
        return [check async for check in _checks(project, options, bot, app)]


async def _checks(
    project: Project, options: SlackOptions, bot: Api, app: Api
) -> AsyncIterator[DoctorCheck]:
    socket_app = None
    try:
        link = await app.call("apps.connections.open")
        socket_app = parse_qs(urlsplit(link["url"]).query).get("app_id", [None])[0]
        yield DoctorCheck("App token", "ok", "Slack offers a Socket Mode connection.")
    except SlackError as error:
        advice = " It needs the scope connections:write." * (not error.passing)
        yield DoctorCheck("App token", "failed", f"{error}{advice}")
    try:
        identity = await bot.call("auth.test")
    except SlackError as error:
        yield DoctorCheck("Bot token", "failed", str(error))
        return
    yield DoctorCheck("Bot token", "ok", f"It is @{identity['user']} in {identity['team']}.")
    if missing := [scope for scope in scopes(options) if scope not in bot.scopes]:
        advice = "Give the app its current manifest, and install it again."
        yield DoctorCheck("Scopes", "failed", f"The app lacks {', '.join(missing)}. {advice}")
        return
    yield DoctorCheck("Scopes", "ok", "The app has all that the channel needs.")
    if socket_app:
        yield await _same_app(bot, identity["bot_id"], socket_app)
    for channel in options.watch:
        yield await _watched(bot, channel)
    for user in options.approvers:
        yield await _approver(bot, user)
    if not options.approvers and _may_need_approval(project):
        message = "None is named, so only members linked to staff accounts can decide in Slack."
        yield DoctorCheck("Approvers", "warning", message)


async def _same_app(bot: Api, bot_id: str, socket_app: str) -> DoctorCheck:
    try:
        bot_app = (await bot.call("bots.info", bot=bot_id))["bot"]["app_id"]
    except SlackError as error:
        return DoctorCheck("Same app", "warning", str(error))
    if bot_app == socket_app:
        return DoctorCheck("Same app", "ok", f"Both tokens belong to {bot_app}.")
    message = f"The bot token belongs to {bot_app}, and the app token to {socket_app}."
    return DoctorCheck("Same app", "failed", message)


async def _watched(bot: Api, channel: str) -> DoctorCheck:
    name = f"Channel {channel}"
    try:
        found = (await bot.call("conversations.info", channel=channel))["channel"]
    except SlackError as error:
        return DoctorCheck(name, "failed", str(error))
    if found.get("is_member"):
        return DoctorCheck(name, "ok", f"The app is in #{found['name']}.")
    return DoctorCheck(name, "failed", f"The app is not in #{found['name']}. Add it with /invite.")


async def _approver(bot: Api, user: str) -> DoctorCheck:
    name = f"Approver {user}"
    try:
        found = (await bot.call("users.info", user=user))["user"]
    except SlackError as error:
        return DoctorCheck(name, "failed", str(error))
    if found.get("deleted"):
        return DoctorCheck(name, "failed", "The account is deactivated.")
    return DoctorCheck(name, "ok", f"It is {found['profile'].get('real_name') or found['name']}.")


def _may_need_approval(project: Project) -> bool:
    gated = any(tool.needs_approval is not False for tool in project.tools.values())
    return gated or any(map(_may_need_approval, project.subagents.values()))
