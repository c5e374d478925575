"""The manifest that makes the Slack app which a channel needs, and asks for no more than that."""

import json
import re
from typing import Any
from urllib.parse import quote

from agentserve.loader import Project
from agentserve.sdk.slack.channel import SlackChannel
from agentserve.sdk.slack.options import SlackOptions

_MAX_NAME_CHARS = 35


def slack_channels(project: Project) -> dict[str, SlackChannel]:
    return {name: each for name, each in project.channels.items() if isinstance(each, SlackChannel)}


def scopes(options: SlackOptions) -> list[str]:
    wanted = ["assistant:write", "chat:write", "files:read", "files:write", "users:read"]
    if options.mentions:
        wanted += ["app_mentions:read"]
    if options.mentions or options.watch:
        wanted += ["channels:history", "groups:history", "mpim:history"]
    if options.direct_messages:
        wanted += ["im:history"]
    if options.watch:
        wanted += ["channels:read", "groups:read"]
    return sorted(wanted)


def events(options: SlackOptions) -> list[str]:
    wanted = ["agent_session_stopped"]
    if options.mentions:
        wanted += ["app_mention"]
    if options.watch or (options.mentions and options.thread_replies):
        wanted += ["message.channels", "message.groups", "message.mpim"]
    if options.direct_messages:
        wanted += ["app_home_opened", "message.im"]
    return sorted(wanted)


def manifest(project: Project, options: SlackOptions, *, dev: bool) -> dict[str, Any]:
    """Slack shares an app's events out among its sockets, so development needs its own app."""
    name, suffix = project.agent.name or project.slug, " (dev)" * dev
    handle = re.sub(r"[^a-z0-9._-]", "-", project.slug.lower())[:70] + "-dev" * dev
    about = " ".join((project.agent.description or f"The agent {name}.").split())
    agent_view: dict[str, Any] = {"agent_description": about[:300]}
    if options.prompts:
        agent_view["suggested_prompts"] = options.suggested_prompts
    return {
        "display_information": {
            "name": name[: _MAX_NAME_CHARS - len(suffix)] + suffix,
            "description": about[:140],
        },
        "features": {
            "agent_view": agent_view,
            "app_home": {
                "home_tab_enabled": False,
                "messages_tab_enabled": True,
                "messages_tab_read_only_enabled": not options.direct_messages,
            },
            "bot_user": {"display_name": handle, "always_online": True},
        },
        "oauth_config": {"scopes": {"bot": scopes(options)}},
        "settings": {
            "event_subscriptions": {"bot_events": events(options)},
            "interactivity": {"is_enabled": True},
            "org_deploy_enabled": False,
            "socket_mode_enabled": True,
            "token_rotation_enabled": False,
        },
    }


def creation_link(manifest: dict[str, Any]) -> str:
    text = json.dumps(manifest, separators=(",", ":"))
    return f"https://api.slack.com/apps?new_app=1&manifest_json={quote(text, safe='')}"
