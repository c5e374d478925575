"""Starts a draft, saves its fields, says how it differs from what is live, and publishes it."""

from collections.abc import Iterator
from typing import Any

from agentserve.access import audit
from agentserve.deployments import change_steps, history
from agentserve.deployments.change_steps import ConfinementChoice, Deployed
from agentserve.deployments.drafts import contents, store
from agentserve.deployments.form import AgentForm
from agentserve.deployments.models import Deployment, Draft, Source
from agentserve.web.errors import Refusal


def start_draft(slug: str, actor: str, form: AgentForm) -> Draft:
    """Make an agent that is only a draft, or give one from another source its first draft."""
    change_steps.check_price(slug, form)
    with change_steps.changing(slug, create=True) as deployment:
        if store.has_draft(deployment):
            raise Refusal("conflict", f"{slug} has a draft already. Open it in the editor.")
        audit.record(actor, "draft.create", slug)
        fields = form.model_dump(mode="json")
        return Draft.objects.create(deployment=deployment, form=fields, changed_by=actor)


def save_fields(slug: str, actor: str, form: AgentForm, before: dict[str, Any]) -> None:
    change_steps.check_price(slug, form)
    with store.changing(slug, actor) as draft:
        if draft.form != before:
            raise Refusal("conflict", "Someone saved the draft at the same moment. Save again.")
        draft.form = form.model_dump(mode="json")


def discard_changes(slug: str, actor: str, seen: str) -> None:
    with store.changing(slug, actor) as draft:
        _require_seen(draft, draft.deployment, seen)
        if not ((live := draft.deployment.active) and live.form):
            raise Refusal("conflict", f"{slug} has no published form to go back to.")
        draft.form, draft.files = live.form, live.files or {}


def comparison_name(draft: Draft, deployment: Deployment) -> str:
    """Name both sides of the diff, so that only what was shown gets published."""
    return f"{draft.version}-{deployment.wanted_id or deployment.active_id}"


def publish(
    slug: str,
    actor: str,
    *,
    choice: ConfinementChoice,
    seen: str | None = None,
    gate: bool | None = None,
) -> Deployed:
    with change_steps.changing(slug) as deployment:
        draft = store.of_deployment(deployment)
        if seen is not None:
            _require_seen(draft, deployment, seen)
        change_steps.switch_gate(deployment, actor, gate)
        source = {"form": draft.form, "files": draft.files}
        return change_steps.queue_build(deployment, actor, choice, Source.FORM, **source)


def unpublished_changes(draft: Draft, deployment: Deployment) -> list[history.FileDiff]:
    return history.describe(_changed_files(draft, deployment))


def _changed_files(
    draft: Draft, deployment: Deployment
) -> Iterator[tuple[str, bytes | None, bytes | None]]:
    live = deployment.active
    before, digests = (history.files_of(live), live.files or {}) if live else ({}, {})
    written = AgentForm.model_validate(draft.form).files()
    for path in sorted(before.keys() | written.keys() | draft.files.keys()):
        if path in draft.files and draft.files[path] == digests.get(path):
            continue
        was = history.content_of(before[path]) if path in before else None
        if path in draft.files:
            yield path, was, contents.read(deployment.id, draft.files[path])
        elif (now := written[path].encode() if path in written else None) != was:
            yield path, was, now


def _require_seen(draft: Draft, deployment: Deployment, seen: str) -> None:
    if seen != comparison_name(draft, deployment):
        raise Refusal(
            "conflict",
            "The draft or the live agent changed after you opened this page, so nothing was done. "
            "These are the changes now.",
        )
