"""Prints the start-up banner: the agents, who may call, and the URLs to open."""

import logging
import sys
from collections.abc import Iterator
from urllib.parse import urlsplit

from django.db import connection

from agentserve import pgbouncer
from agentserve.access import local_token, loopback
from agentserve.catalog import Mount, catalog
from agentserve.config import get_config
from agentserve.console.auth import dev_login, first_admin
from agentserve.deployments import setup_notices
from agentserve.providers import local
from agentserve.providers.local.sources import full_id
from agentserve.providers.local.supervisor import copies_warning

logger = logging.getLogger("agentserve.server")

# Besides the request threads: the writer, and the two that a node uses as it starts.
_OTHER_CONNECTIONS = 3


def print_banner(url: str) -> None:
    if _has_one_link(url):
        lines = [_summary(), *_local_models(), *_absent(), *_setup_hint(), *_dev_link(url)]
    elif get_config().requests:
        lines = [f"agentserve is serving at {url}", *_agents(), *_absent(), _access()]
        lines += [*_setup_link(), *_dev_link(url)]
    else:
        pools, agents = " and ".join(sorted(get_config().pools)), ", ".join(catalog.mounts)
        lines = [f"agentserve is working for the {pools} pool. Its health is at {url}/readyz"]
        lines += [f"  Agents: {agents or 'none yet'}", *_absent()]
    for warning in _costs_of_workers() if get_config().workers > 1 else ():
        logger.warning("%s", warning)
    if get_config().log_format == "json":
        for line in filter(None, lines):
            logger.info("%s", line.strip())
    else:
        print("\n".join(lines), file=sys.stderr, flush=True)


def _costs_of_workers() -> Iterator[str]:
    config = get_config()
    if any(project.model.provider == "local" for project in catalog.projects().values()):
        yield copies_warning()
    # One more worker runs during a restart.
    needed = (config.workers + 1) * (config.request_threads + _OTHER_CONNECTIONS)
    with connection.cursor() as cursor:
        cursor.execute("SHOW max_connections")
        allowed = int(cursor.fetchone()[0])
    if needed > allowed and not pgbouncer.is_pooled(connection.connection):
        yield (
            f"{config.workers} workers may open {needed} connections, and PostgreSQL allows "
            f"{allowed}. Raise its max_connections, or put PgBouncer in front of it."
        )


def _has_one_link(url: str) -> bool:
    """Under `agentserve dev`, the signed-in link leads to every agent and to the admin."""
    config = get_config()
    return config.dev and config.reload and not config.allow_anonymous and _is_loopback(url)


def _is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "::1")


def _summary() -> str:
    mounts = list(catalog.mounts.values())
    if len(mounts) == 1:
        return f"agentserve is serving {mounts[0].slug} ({_state(mounts[0])})."
    return f"agentserve is serving {len(mounts)} agents." if mounts else _no_agent()


def _setup_hint() -> list[str]:
    if not setup_notices.quiet_agents:
        return []
    return ["If an agent lacks a secret or a credential, its playground says which."]


def _agents() -> list[str]:
    lines = []
    for slug, mount in catalog.mounts.items():
        page = "/playground" if get_config().playground else "/v1/info"
        lines.append(f"  {slug} ({_state(mount)}): {catalog.origin}{catalog.prefix(slug)}{page}")
    return [*lines, *_local_models()] or [f"  {_no_agent()}"]


def _state(mount: Mount) -> str:
    if mount.only_draft:
        return "not published yet"
    return full_id(mount.project.model.id) if mount.project else "does not load"


def _local_models() -> list[str]:
    models = [project.model for project in catalog.projects().values()]
    return list({local.describe(model): None for model in models if model.provider == "local"})


def _no_agent() -> str:
    fix = "Deploy one with `agentserve deploy` or in the admin, or make one with `agentserve init`"
    return f"{get_config().dir} has no agent. {fix}."


def _absent() -> list[str]:
    absent = sorted(get_config().agents - catalog.mounts.keys())
    return [f"  --agent names {slug}, which is neither in --dir nor deployed." for slug in absent]


def _setup_link() -> list[str]:
    if not first_admin.is_needed():
        return []
    return [f"Create the first administrator: {catalog.origin}{first_admin.link()}"]


def _dev_link(url: str) -> list[str]:
    if not get_config().dev:
        return []
    if not _is_loopback(url):
        return ["There is no signed-in link, because --host is not the loopback address."]
    line = f"Open this link, which signs you in: {url}{dev_login.link()}"
    bold = sys.stderr.isatty() and get_config().log_format == "text"
    return ["", f"\x1b[1m{line}\x1b[0m" if bold else line]


def _access() -> str:
    if get_config().allow_anonymous:
        return "Anyone who reaches this server may chat and approve (--allow-anonymous)."
    if loopback.is_trusted():
        until = "" if get_config().dev else ", until the first token or administrator is made"
        return (
            f"Direct loopback callers may chat and approve with no credential{until}. "
            "Behind a proxy, set --public-url or --bearer-token."
        )
    needed = "Every caller needs a token or a staff login."
    if loopback.is_allowed():
        return f"{needed} Commands on this machine use {get_config().state / local_token.FILE}."
    return needed
