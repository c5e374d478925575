"""Finds and changes the draft of a form agent."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction
from django.dispatch import Signal
from django.utils import timezone
from pydantic import ValidationError

from agentserve.access import audit
from agentserve.deployments.drafts import contents
from agentserve.deployments.form import AgentForm
from agentserve.deployments.models import Deployment, Draft, Generation, Source
from agentserve.web.errors import Refusal

# Sent in the change's transaction, with `slug`, `draft`, and the files as they were `before`.
changed = Signal()


def find(slug: str) -> Draft:
    if deployment := Deployment.objects.filter(slug=slug).first():
        return of_deployment(deployment)
    raise Refusal("not_found", f"No agent {slug!r} is deployed.")


def has_draft(deployment: Deployment) -> bool:
    stored = Draft.objects.filter(deployment=deployment)
    return stored.exists() or deployment.generations.filter(source=Source.FORM).exists()


def of_deployment(deployment: Deployment) -> Draft:
    """An agent that nobody has edited yet gets a draft of what is live, or else of the latest."""
    if draft := Draft.objects.filter(deployment=deployment).first():
        return draft
    candidates = (deployment.wanted, deployment.active, deployment.latest_from(Source.FORM))
    if (start := next((each for each in candidates if each and each.form), None)) is None:
        raise Refusal("not_found", f"{deployment.slug} is not made in the form: it has no draft.")
    values = {"form": start.form, "files": start.files or {}, "changed_by": start.created_by}
    return Draft.objects.get_or_create(deployment=deployment, defaults=values)[0]


@contextmanager
def changing(slug: str, actor: str) -> Iterator[Draft]:
    """Give the draft to a block that may assign its `form` and `files`, and then save it."""
    with transaction.atomic():
        Deployment.objects.select_for_update().filter(slug=slug).first()
        draft = find(slug)
        form, files = draft.form, draft.files
        yield draft
        if (form, files) == (draft.form, draft.files):
            return
        draft.version += 1
        draft.changed_by, draft.changed_at = actor, timezone.now()
        draft.save()
        audit.record(actor, "draft.change", slug, version=draft.version)
        changed.send(Draft, slug=slug, draft=draft, before=files)
        contents.remove_unused(draft.deployment_id, {*files.values()} - {*draft.files.values()})


def matches(draft: Draft, generation: Generation | None) -> bool:
    """Say whether the draft would build what this generation was built from."""
    if generation is None or generation.form is None or draft.files != (generation.files or {}):
        return False
    try:
        # An older form lacks the newer fields, so the two are compared by what they become.
        ours, theirs = (AgentForm.model_validate(each.form).files() for each in (draft, generation))
    except ValidationError:
        return bool(draft.form == generation.form)
    return ours == theirs


def follow(deployment: Deployment, going_live: Generation) -> None:
    """After a rollback or a deploy by the API, a draft with nothing unpublished is what is live."""
    draft = Draft.objects.filter(deployment=deployment).first()
    if draft and going_live.form and matches(draft, deployment.active):
        with changing(deployment.slug, deployment.wanted_by) as draft:
            draft.form, draft.files = going_live.form, going_live.files or {}
