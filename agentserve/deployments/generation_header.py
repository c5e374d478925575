"""`X-Agent-Generation`, which sends a request to a generation that need not be the active one."""

import re
from dataclasses import replace

from django.http import HttpRequest

from agentserve.access.callers import Caller
from agentserve.catalog import Mount, catalog
from agentserve.deployments.models import LONG_COLUMNS, Generation
from agentserve.deployments.reconciler import reconciler
from agentserve.web.errors import Refusal

HEADER = "X-Agent-Generation"


def addressed(request: HttpRequest, caller: Caller, slug: str) -> Mount:
    number = request.META.get("HTTP_X_AGENT_GENERATION")
    if number is None:
        return catalog.get(slug)
    return at_generation(caller, slug, number, HEADER)


def at_generation(caller: Caller, slug: str, number: str, field: str) -> Mount:
    if not (caller.can("deploy") or caller.can("any_generation")):
        message = f"{field}: This needs the right to deploy, which {caller.principal} lacks."
        raise Refusal("forbidden", message)
    if not re.fullmatch("[1-9][0-9]{0,8}", number := number.strip()):
        raise Refusal("invalid_request", f"{field}: It must be a generation's number, such as 3.")
    mount = catalog.get(slug)
    if not (mount.project and mount.deployed and mount.project.generation == number):
        mount = _loaded(slug, number)
    return replace(mount, pinned=number)


def built_generation(slug: str, number: int) -> Generation:
    """One that its smoke evals failed counts too, so that the failure can be looked into."""
    if not catalog.is_deployed(slug):
        raise Refusal("not_found", f"{slug} is mounted from disk, so it has no generations.")
    known = Generation.objects.filter(deployment__slug=slug).defer(*LONG_COLUMNS)
    if generation := known.filter(number=number).exclude(source_archive="").first():
        return generation
    advice = f"`agentserve deployment {slug}` lists them."
    raise Refusal("not_found", f"{slug} has no built generation {number}. {advice}")


def _loaded(slug: str, number: str) -> Mount:
    if number not in catalog.get(slug).earlier:
        built_generation(slug, int(number))
    other, mount = reconciler.hold(slug, number), catalog.get(slug)
    return replace(other, deployed=True, stopped=mount.stopped and number != mount.candidate)
