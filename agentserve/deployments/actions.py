"""Every change to a deployment. The management API and the admin use these."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from django.db import transaction
from django.db.models import Max
from django.db.models.signals import post_delete
from django.dispatch import Signal, receiver

from agentserve import jobs
from agentserve.access import audit, tokens
from agentserve.access.models import Token
from agentserve.catalog import agent_folders
from agentserve.config import get_config
from agentserve.deployments import archives, confinement
from agentserve.deployments.builds.job import BUILD_SECONDS, build
from agentserve.deployments.drafts import store
from agentserve.deployments.form import AgentForm
from agentserve.deployments.models import Deployment, Generation, LogLine, Source
from agentserve.deployments.reconciler import reconciler
from agentserve.loader.folder import slug_fault
from agentserve.sdk.agent import Model
from agentserve.sdk.git_urls import has_password
from agentserve.secrets.encryption import encrypt
from agentserve.secrets.models import Secret
from agentserve.secrets.store import secret_store
from agentserve.text.sanitize import clean
from agentserve.web.errors import Refusal

# Sent with `slug` and `actor` once an agent is gone, so that its unfinished turns can be ended.
deleted = Signal()
# Sent with `slug` in the deletion's transaction, so a crash cannot leave data to a later agent.
deleting = Signal()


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


def deploy_git(
    slug: str,
    actor: str,
    url: str,
    ref: str = "",
    subfolder: str = "",
    credential: str | None = None,
    gate: bool | None = None,
    *,
    choice: ConfinementChoice,
) -> Deployed:
    """With `credential` None the stored one is kept, as long as the URL is the same."""
    url, ref, subfolder = url.strip(), ref.strip(), subfolder.strip()
    credential = credential and credential.strip()
    origin = {"git_url": url, "git_ref": ref, "git_subfolder": subfolder}
    _check_storable(origin, credential or "")
    with _changing(slug, create=True) as deployment:
        _set_gate(deployment, actor, gate)
        last = deployment.latest_from(Source.GIT)
        if credential is not None or (last and last.git_url != url):
            deployment.git_credential = encrypt(credential) if credential else ""
        return _queue_build(deployment, actor, choice, Source.GIT, **origin)


def deploy_upload(
    slug: str,
    actor: str,
    archive: bytes,
    gate: bool | None = None,
    subfolder: str = "",
    *,
    choice: ConfinementChoice,
) -> Deployed:
    """`archive` is a gzipped tar with the agent's folder at `subfolder`. The build checks it."""
    _check_slug(slug)
    folder = PurePosixPath(subfolder)
    if folder.is_absolute() or ".." in folder.parts:
        raise Refusal(
            "invalid_request", "subfolder: give a path from the archive's top, such as support."
        )
    name = archives.save(io.BytesIO(archive), "upload")
    try:
        with _changing(slug, create=True) as deployment:
            _set_gate(deployment, actor, gate)
            origin = {"upload": name, "agent_folder": "/".join(folder.parts)}
            return _queue_build(deployment, actor, choice, Source.UPLOAD, **origin)
    except Exception:
        archives.remove_if_unused(name)
        raise


def deploy_form(slug: str, actor: str, form: AgentForm, *, choice: ConfinementChoice) -> Deployed:
    _check_price(slug, form)
    with _changing(slug, create=True) as deployment:
        files = store.of_deployment(deployment).files if deployment.latest_from(Source.FORM) else {}
        return _queue_build(
            deployment, actor, choice, Source.FORM, form=form.model_dump(mode="json"), files=files
        )


def _check_price(slug: str, form: AgentForm) -> None:
    """With no model in the form, only the build can tell which one the agent gets."""
    limits = form.limits
    if form.model and (limits.usd_per_session or limits.usd_per_user_day or limits.usd_per_month):
        from agentserve.providers.prices import rates  # Slow, and few forms need it.

        model = Model(form.model, base_url=form.base_url, price=form.price)
        if not any(rates(model, env).known for env in (secret_store.for_agent(slug), os.environ)):
            raise Refusal(
                "invalid_request",
                f"price: {form.model} has no listed price, and the spend limit needs one. "
                'Fill in "US dollars a million input tokens" and the same for output tokens.',
            )


def redeploy(
    slug: str, actor: str, gate: bool | None = None, *, choice: ConfinementChoice
) -> Deployed:
    """Build the latest source again. A Git ref is fetched afresh."""
    with _changing(slug) as deployment:
        _set_gate(deployment, actor, gate)
        last = deployment.generations.latest("number")
        same = ("git_url", "git_ref", "git_subfolder", "form", "files", "upload", "agent_folder")
        return _queue_build(
            deployment, actor, choice, last.source, **{n: getattr(last, n) for n in same}
        )


def rollback(
    slug: str, actor: str, number: int | None = None, *, choice: ConfinementChoice
) -> Generation:
    """Go to a built generation: by default the newest older one that has been live."""
    with _changing(slug) as deployment:
        ready = deployment.generations.filter(status=Generation.Status.READY).order_by("number")
        if number is None:
            before = deployment.active.number if deployment.active else 0
            target = ready.filter(number__lt=before).exclude(activated_at=None).last()
        else:
            target = ready.filter(number=number).first()
        if target is None:
            which = "earlier generation" if number is None else f"built generation {number}"
            raise Refusal("conflict", f"{slug} has no {which} to go back to.")
        active = deployment.active
        # Whoever may only deploy cannot undo confinement by going back to before it.
        if not target.is_confined and active and active.is_confined:
            _require_unconfine(choice, f"Generation {target.number} of {slug} is not confined")
        _want(deployment, target, actor)
        audit.record(actor, "rollback", slug, generation=target.number)
        return target


def set_stopped(slug: str, actor: str, *, stopped: bool) -> None:
    """A stopped agent takes no new work. Running turns finish, and waiting ones keep waiting."""
    with _changing(slug) as deployment:
        deployment.stopped = stopped
        audit.record(actor, "stop" if stopped else "start", slug)


def set_gate(slug: str, actor: str, *, gate: bool) -> None:
    """With the gate on, a generation that has never been live must first pass its smoke evals."""
    with _changing(slug) as deployment:
        _set_gate(deployment, actor, gate)


def set_confined(slug: str, actor: str, choice: ConfinementChoice) -> None:
    """It holds for the generations that are deployed from now on."""
    with _changing(slug) as deployment:
        _set_confined(deployment, actor, choice)


def rotate_token(slug: str, actor: str) -> str:
    """The token keeps its principal, and so its sessions. Its old value stops working."""
    with _changing(slug) as deployment:
        if deployment.token is None:
            return _first_token(deployment, actor)
        return tokens.renew_token(deployment.token, actor)


def delete(slug: str, actor: str) -> None:
    """Remove an agent with its generations, secrets and tokens. Its conversations stay."""
    with transaction.atomic():
        deployment = _locked(slug)
        for generation in deployment.generations.all():
            transaction.on_commit(partial(archives.remove, generation))
        tokens.revoke_tokens(Token.objects.filter(agent=slug), actor)
        Secret.objects.filter(agent=slug).delete()
        LogLine.objects.filter(agent=slug).delete()
        deployment.delete()
        audit.record(actor, "delete", slug)
        transaction.on_commit(reconciler.sync)
        transaction.on_commit(partial(confinement.remove_data, slug))
        transaction.on_commit(lambda: deleted.send(Deployment, slug=slug, actor=actor))
        transaction.on_commit(archives.remove_unpacked)


@receiver(post_delete, sender=Deployment)
def _send_deleting(instance: Deployment, **signal: Any) -> None:
    deleting.send(Deployment, slug=instance.slug)


def find(slug: str) -> Deployment:
    if deployment := Deployment.objects.filter(slug=slug).first():
        return deployment
    raise Refusal(
        "not_found", f"No agent {slug!r} is deployed. `agentserve deployments` lists them."
    )


@contextmanager
def _changing(slug: str, *, create: bool = False) -> Iterator[Deployment]:
    with transaction.atomic():
        if create:
            _check_slug(slug)
            Deployment.objects.get_or_create(slug=slug)
        deployment = _locked(slug)
        yield deployment
        deployment.save()
        transaction.on_commit(reconciler.sync)


def _locked(slug: str) -> Deployment:
    return Deployment.objects.select_for_update().filter(slug=slug).first() or find(slug)


def _check_slug(slug: str) -> None:
    if fault := slug_fault(slug):
        raise Refusal("invalid_request", f"slug: {fault}.")
    if get_config().mode == "single":
        raise Refusal("conflict", "A server with --mode single takes no deployments.")
    if any(folder.name == slug for folder in agent_folders()):
        raise Refusal("conflict", f"{slug} is mounted from the server's disk. Choose another slug.")


def _check_storable(origin: dict[str, str], credential: str) -> None:
    """Whatever else is wrong with a Git source fails its build, where the history shows it."""
    for name, value in origin.items():
        most = getattr(Generation, name).field.max_length
        if len(value) > most or clean(value) != value:
            what = name.removeprefix("git_")
            raise Refusal("invalid_request", f"{what}: give up to {most} characters, with no NUL.")
    if has_password(origin["git_url"]):
        raise Refusal(
            "invalid_request",
            "url: it holds a password or a token, which the history would show. "
            "Take that out, and give it as the credential.",
        )
    if not credential.isprintable():
        raise Refusal("invalid_request", "credential: give a token or user:password, on one line.")


def _queue_build(
    deployment: Deployment, actor: str, choice: ConfinementChoice, source: str, **origin: Any
) -> Deployed:
    _set_confined(deployment, actor, choice)
    if not deployment.confined:
        _require_unconfine(choice, f"Confinement is off for {deployment.slug}")
    number = (deployment.generations.aggregate(last=Max("number"))["last"] or 0) + 1
    if number == 1:  # A crash may have left that of a deleted agent with this slug.
        confinement.remove_data(deployment.slug)
    wanted = Generation.Confinement.ON if deployment.confined else Generation.Confinement.OFF
    generation = deployment.generations.create(
        number=number, source=source, created_by=actor, confinement=wanted, **origin
    )
    _want(deployment, generation, actor)
    audit.record(actor, "deploy", deployment.slug, generation=number, source=source)
    jobs.enqueue(build, generation.id, timeout=BUILD_SECONDS, agent=deployment.slug)
    return Deployed(generation, _first_token(deployment, actor) if number == 1 else None)


def _set_gate(deployment: Deployment, actor: str, gate: bool | None) -> None:
    if gate is not None and gate != deployment.gate:
        deployment.gate = gate
        audit.record(actor, "gate.on" if gate else "gate.off", deployment.slug)


def _set_confined(deployment: Deployment, actor: str, choice: ConfinementChoice) -> None:
    if choice.confined is not None and choice.confined != deployment.confined:
        if not choice.confined:
            _require_unconfine(choice, "Code that is not confined has all the rights of the server")
        deployment.confined = choice.confined
        audit.record(actor, f"confinement.{'on' if choice.confined else 'off'}", deployment.slug)


def _require_unconfine(choice: ConfinementChoice, because: str) -> None:
    if not choice.may_unconfine:
        needed = "the scope unconfine, or the permission to turn off confinement"
        raise Refusal("forbidden", f"{because}, so this needs {needed}.")


def _want(deployment: Deployment, generation: Generation, actor: str) -> None:
    """The latest request wins, in whatever order builds finish."""
    deployment.wanted, deployment.wanted_by = generation, actor
    deployment.problem = ""
    deployment.missing_secrets = []


def _first_token(deployment: Deployment, actor: str) -> str:
    """It goes into applications, so it cannot approve what its own messages ask for."""
    slug = deployment.slug
    deployment.token, value = tokens.create_token(slug, ["chat"], slug, actor=actor)
    return value
