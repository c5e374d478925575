"""Builds a draft as a generation that never goes live, so that it can be tried."""

from collections.abc import Collection
from functools import partial

from django.db import transaction
from django.db.models import QuerySet

from agentserve import jobs
from agentserve.deployments import archives, change_steps
from agentserve.deployments.builds.job import BUILD_SECONDS, build
from agentserve.deployments.drafts import contents, store
from agentserve.deployments.models import PREVIEWS_FROM, Deployment, Draft, Generation, Source
from agentserve.secrets.models import Secret


def current(draft: Draft) -> Generation | None:
    """Return the build of the draft as it is now, in whatever state that is."""
    latest = _previews(draft.deployment_id).defer("log", "manifest").last()
    if latest is None or (latest.form, latest.files) != (draft.form, draft.files):
        return None
    if latest.status == Generation.Status.FAILED:
        secrets = Secret.objects.filter(agent__in=("", draft.deployment.slug))
        if secrets.filter(updated_at__gt=latest.created_at).exists():
            return None
    return latest


def queue(
    slug: str,
    actor: str,
    choice: change_steps.ConfinementChoice,
    in_use: Collection[str] = (),
    *,
    retry: bool = False,
) -> Generation:
    """Build the draft, unless that is done. Earlier previews go, but for the numbers `in_use`."""
    with transaction.atomic():
        deployment = change_steps.locked(slug)
        draft = store.of_deployment(deployment)
        found = current(draft)
        if found and not (retry and found.status == Generation.Status.FAILED):
            return found
        numbers = _previews(deployment.id).values_list("number", flat=True)
        preview = Generation.objects.create(
            deployment=deployment,
            number=(numbers.last() or PREVIEWS_FROM) + 1,
            source=Source.FORM,
            form=draft.form,
            files=draft.files,
            created_by=actor,
            confinement=change_steps.confinement_of_builds(deployment, choice),
        )
        # A message may be on its way to the last one that was ready.
        last_ready = numbers.filter(status=Generation.Status.READY).last()
        _remove_others(deployment, {*in_use, str(preview.number), str(last_ready)})
        jobs.enqueue(build, preview.id, timeout=BUILD_SECONDS, agent=slug)
        return preview


def _previews(deployment_id: int) -> QuerySet[Generation]:
    rows = Generation.objects.filter(deployment_id=deployment_id, number__gt=PREVIEWS_FROM)
    return rows.order_by("number")


def _remove_others(deployment: Deployment, kept: Collection[str]) -> None:
    digests: set[str] = set()
    for preview in _previews(deployment.id):
        if str(preview.number) not in kept:
            digests.update((preview.files or {}).values())
            transaction.on_commit(partial(archives.remove_if_unused, preview.source_archive))
            preview.delete()
    contents.remove_unused(deployment.id, digests)
    transaction.on_commit(archives.remove_unpacked)
