"""Every change to a deployment. The management API and the admin use these."""

import io
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from django.db import transaction
from django.db.models.signals import post_delete
from django.dispatch import Signal, receiver

from agentserve.access import audit, tokens
from agentserve.access.models import Token
from agentserve.deployments import archives, confinement
from agentserve.deployments.change_steps import (
    ConfinementChoice,
    Deployed,
    changing,
    check_price,
    check_slug,
    first_token,
    locked,
    queue_build,
    require_unconfine,
    switch_confinement,
    switch_gate,
    want,
)
from agentserve.deployments.form import AgentForm
from agentserve.deployments.models import Deployment, Generation, LogLine, Source
from agentserve.deployments.reconciler import reconciler
from agentserve.sdk.validation.git_urls import has_password
from agentserve.secrets.encryption import encrypt
from agentserve.secrets.models import Secret
from agentserve.text.sanitize import clean
from agentserve.web.errors import Refusal

# Sent with `slug` and `actor` once an agent is gone, so that its unfinished turns can be ended.
deleted = Signal()
# Sent with `slug` in the deletion's transaction, so a crash cannot leave data to a later agent.
deleting = Signal()
# Sent with `slug` in a rollback's transaction.
rolling_back = Signal()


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
    with changing(slug, create=True) as deployment:
        switch_gate(deployment, actor, gate)
        last = deployment.latest_from(Source.GIT)
        if credential is not None or (last and last.git_url != url):
            deployment.git_credential = encrypt(credential) if credential else ""
        return queue_build(deployment, actor, choice, Source.GIT, **origin)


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
    check_slug(slug)
    folder = PurePosixPath(subfolder)
    if folder.is_absolute() or ".." in folder.parts:
        raise Refusal(
            "invalid_request", "subfolder: give a path from the archive's top, such as support."
        )
    name = archives.save(io.BytesIO(archive), "upload")
    try:
        with changing(slug, create=True) as deployment:
            switch_gate(deployment, actor, gate)
            origin = {"upload": name, "agent_folder": "/".join(folder.parts)}
            return queue_build(deployment, actor, choice, Source.UPLOAD, **origin)
    except Exception:
        archives.remove_if_unused(name)
        raise


def deploy_form(slug: str, actor: str, form: AgentForm, *, choice: ConfinementChoice) -> Deployed:
    check_price(slug, form)
    with changing(slug, create=True) as deployment:
        # The fields say nothing of APIs, documents and evals, so the published ones stay.
        files = present.files if (present := deployment.working_generation()) else None
        return queue_build(
            deployment, actor, choice, Source.FORM, form=form.model_dump(mode="json"), files=files
        )


def redeploy(
    slug: str, actor: str, gate: bool | None = None, *, choice: ConfinementChoice
) -> Deployed:
    """Build the latest source again, or the live one after a rollback. Git is fetched anew."""
    with changing(slug) as deployment:
        switch_gate(deployment, actor, gate)
        if (last := deployment.working_generation()) is None:
            raise Refusal("conflict", f"{slug} is only a draft. Publish it in the admin.")
        newest = deployment.latest_from(Source.GIT)
        if last.source == Source.GIT and newest and newest.git_url != last.git_url:
            deployment.git_credential = ""  # It was given for the other URL.
        same = ("git_url", "git_ref", "git_subfolder", "form", "files", "upload", "agent_folder")
        return queue_build(
            deployment, actor, choice, last.source, **{n: getattr(last, n) for n in same}
        )


def rollback(
    slug: str, actor: str, number: int | None = None, *, choice: ConfinementChoice
) -> Generation:
    """Go to a built generation: by default the newest older one that has been live."""
    with changing(slug) as deployment:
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
            require_unconfine(choice, f"Generation {target.number} of {slug} is not confined")
        want(deployment, target, actor)
        rolling_back.send(Deployment, slug=slug)
        audit.record(actor, "rollback", slug, generation=target.number)
        return target


def set_stopped(slug: str, actor: str, *, stopped: bool) -> None:
    """A stopped agent takes no new work. Running turns finish, and waiting ones keep waiting."""
    with changing(slug) as deployment:
        deployment.stopped = stopped
        audit.record(actor, "stop" if stopped else "start", slug)


def set_gate(slug: str, actor: str, *, gate: bool) -> None:
    """With the gate on, a generation that has never been live must first pass its smoke evals."""
    with changing(slug) as deployment:
        switch_gate(deployment, actor, gate)


def set_confined(slug: str, actor: str, choice: ConfinementChoice) -> None:
    """It holds for the generations that are deployed from now on."""
    with changing(slug) as deployment:
        switch_confinement(deployment, actor, choice)


def rotate_token(slug: str, actor: str) -> str:
    """The token keeps its principal, and so its sessions. Its old value stops working."""
    with changing(slug) as deployment:
        if deployment.token is None:
            return first_token(deployment, actor)
        return tokens.renew_token(deployment.token, actor)


def delete(slug: str, actor: str) -> None:
    """Remove an agent with its generations, memory, secrets and tokens. Its conversations stay."""
    with transaction.atomic():
        deployment = locked(slug)
        for generation in Generation.objects.filter(deployment=deployment):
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
