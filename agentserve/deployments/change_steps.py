"""The steps that changes to a deployment share: its lock, its checks, and queueing a build."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import Max

from agentserve import jobs
from agentserve.access import audit, tokens
from agentserve.catalog import agent_folders
from agentserve.config import get_config
from agentserve.deployments import confinement
from agentserve.deployments.builds.job import BUILD_SECONDS, build
from agentserve.deployments.form import AgentForm
from agentserve.deployments.models import Deployment, Generation
from agentserve.deployments.reconciler import reconciler
from agentserve.loader.folder import slug_fault
from agentserve.sdk.agent import Model
from agentserve.secrets.store import secret_store
from agentserve.web.errors import Refusal


@dataclass(frozen=True)
class Deployed:
    """A queued build. `token` is the agent's, and only the first deploy has it."""

    generation: Generation
    token: str | None


@dataclass(frozen=True)
class ConfinementChoice:
    """Whether the caller may run code unconfined, and the setting that it asks for, if any."""

    may_unconfine: bool = False
    confined: bool | None = None


def find(slug: str) -> Deployment:
    if deployment := Deployment.objects.filter(slug=slug).first():
        return deployment
    raise Refusal(
        "not_found", f"No agent {slug!r} is deployed. `agentserve deployments` lists them."
    )


@contextmanager
def changing(slug: str, *, create: bool = False) -> Iterator[Deployment]:
    with transaction.atomic():
        if create:
            check_slug(slug)
            Deployment.objects.get_or_create(slug=slug)
        deployment = locked(slug)
        yield deployment
        deployment.save()
        transaction.on_commit(reconciler.sync)


def locked(slug: str) -> Deployment:
    return Deployment.objects.select_for_update().filter(slug=slug).first() or find(slug)


def check_slug(slug: str) -> None:
    if fault := slug_fault(slug):
        raise Refusal("invalid_request", f"slug: {fault}.")
    if get_config().mode == "single":
        raise Refusal("conflict", "A server with --mode single takes no deployments.")
    names = [folder.name for folder in agent_folders()]
    if slug in names:
        raise Refusal("conflict", f"{slug} is mounted from the server's disk. Choose another slug.")
    names += Deployment.objects.filter(slug__iexact=slug).values_list("slug", flat=True)
    twin = next((name for name in names if name.lower() == slug.lower()), None)
    if twin and slug not in names:
        why = "and slugs must differ by more than letter case"
        raise Refusal("conflict", f"slug: {twin} exists already, {why}.")


def queue_build(
    deployment: Deployment, actor: str, choice: ConfinementChoice, source: str, **origin: Any
) -> Deployed:
    switch_confinement(deployment, actor, choice)
    wanted = confinement_of_builds(deployment, choice)
    number = (deployment.generations.aggregate(last=Max("number"))["last"] or 0) + 1
    if number == 1:  # A crash may have left that of a deleted agent with this slug.
        confinement.remove_data(deployment.slug)
    generation = deployment.generations.create(
        number=number, source=source, created_by=actor, confinement=wanted, **origin
    )
    want(deployment, generation, actor)
    audit.record(actor, "deploy", deployment.slug, generation=number, source=source)
    jobs.enqueue(build, generation.id, timeout=BUILD_SECONDS, agent=deployment.slug)
    return Deployed(generation, first_token(deployment, actor) if number == 1 else None)


def confinement_of_builds(deployment: Deployment, choice: ConfinementChoice) -> str:
    if deployment.confined:
        return Generation.Confinement.ON
    require_unconfine(choice, f"Confinement is off for {deployment.slug}")
    return Generation.Confinement.OFF


def switch_gate(deployment: Deployment, actor: str, gate: bool | None) -> None:
    if gate is not None and gate != deployment.gate:
        deployment.gate = gate
        audit.record(actor, "gate.on" if gate else "gate.off", deployment.slug)


def switch_confinement(deployment: Deployment, actor: str, choice: ConfinementChoice) -> None:
    if choice.confined is not None and choice.confined != deployment.confined:
        if not choice.confined:
            require_unconfine(choice, "Code that is not confined has all the rights of the server")
        deployment.confined = choice.confined
        audit.record(actor, f"confinement.{'on' if choice.confined else 'off'}", deployment.slug)


def require_unconfine(choice: ConfinementChoice, because: str) -> None:
    if not choice.may_unconfine:
        needed = "the scope unconfine, or the permission to turn off confinement"
        raise Refusal("forbidden", f"{because}, so this needs {needed}.")


def want(deployment: Deployment, generation: Generation, actor: str) -> None:
    """The latest request wins, in whatever order builds finish."""
    deployment.wanted, deployment.wanted_by = generation, actor
    deployment.problem = ""
    deployment.missing_secrets = []


def first_token(deployment: Deployment, actor: str) -> str:
    """It goes into applications, so it cannot approve what its own messages ask for."""
    slug = deployment.slug
    deployment.token, value = tokens.create_token(slug, ["chat"], slug, actor=actor)
    return value


def check_price(slug: str, form: AgentForm) -> None:
    """With no model in the form, only the build can tell which one the agent gets."""
    limits = form.limits
    if form.model and (limits.usd_per_session or limits.usd_per_user_day or limits.usd_per_month):
        from agentserve.providers.pricing.prices import rates  # Slow, and few forms need it.

        model = Model(form.model, base_url=form.base_url, price=form.price)
        if not any(rates(model, env).known for env in (secret_store.for_agent(slug), os.environ)):
            raise Refusal(
                "invalid_request",
                f"price: {form.model} has no listed price, and the spend limit needs one. "
                'Fill in "US dollars a million input tokens" and the same for output tokens.',
            )
