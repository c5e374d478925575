"""Tells whoever stores a secret for an agent that the server has no agent of that name."""

from collections.abc import Callable

from agentserve.catalog import catalog
from agentserve.deployments.models import Deployment
from agentserve.text.error_hints import nearest


def known_slugs() -> set[str]:
    return {*catalog.mounts, *Deployment.objects.values_list("slug", flat=True)}


def unknown_agent_warning(slug: str, may_see: Callable[[str], bool] = bool) -> str | None:
    """It is no error, because an agent's secrets are often set before it is deployed."""
    if not slug or slug in (known := known_slugs()):
        return None
    match = nearest(slug, sorted(filter(may_see, known)))
    question = f" Did you mean {match!r}?" if match else ""
    return (
        f"There is no agent {slug!r}, so nothing uses its secrets until one is deployed.{question}"
    )
