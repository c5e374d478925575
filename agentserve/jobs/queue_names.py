"""Which nodes may take a job. The route is its queue's name, followed by `@node` while held."""

import hashlib

from django.db.models import Q

from agentserve.config import get_config

ANYONE = "agentserve"
AGENT = "agent:"


def of_agent(slug: str) -> str:
    """A long slug is hashed, because a queue's name has 100 characters at most."""
    return AGENT + (slug if len(slug) <= 64 else hashlib.sha256(slug.encode()).hexdigest())


def among(*routes: str) -> Q:
    held = (Q(key__startswith=f"{route}@") for route in routes)
    return Q(Q(key__in=routes), *held, _connector=Q.OR)


def shared() -> Q:
    """Matches what this node may take of the jobs."""
    if agents := get_config().agents:
        return among(ANYONE, *map(of_agent, agents))
    return among(ANYONE) | Q(key__startswith=AGENT)
