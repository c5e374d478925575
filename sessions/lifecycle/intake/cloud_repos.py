"""Which repositories a new session of a cloud agent works in."""

from agentserve.loader import Project
from agentserve.sdk.cloud import Cloud
from agentserve.sdk.events import CloudChoice
from agentserve.web.errors import Refusal


def choose(project: Project, requested: Cloud | None = None) -> CloudChoice | None:
    """Return what `session.started` is to keep, which is nothing for a local agent."""
    if project.agent.runtime != "cloud":
        if requested is not None:
            message = f'cloud: {project.slug} does not have runtime="cloud". Leave the field out.'
            raise Refusal("invalid_request", message)
        return None
    try:
        return (project.agent.cloud or Cloud()).choose(requested)
    except ValueError as error:
        raise Refusal("invalid_request", f"cloud: {error}.") from None
