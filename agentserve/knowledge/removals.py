"""A document that is deleted from a draft leaves the live agent's results at once."""

from collections.abc import Mapping

from agentserve.deployments.models import Deployment, Draft, Generation, Source
from agentserve.knowledge.models import Document, Removal
from agentserve.loader.declarations.knowledge import FOLDER


def follow_draft(slug: str, draft: Draft, before: Mapping[str, str], **signal: object) -> None:
    removed = Removal.objects.filter(agent=slug)
    back = [each.id for each in removed if draft.files.get(FOLDER + each.source) == each.sha256]
    removed.filter(id__in=back).delete()
    if gone := [path for path in before.keys() - draft.files.keys() if path.startswith(FOLDER)]:
        deployment = Deployment.objects.get(id=draft.deployment_id)
        # The live agent may have an older version of the file than the draft had.
        published = (each.files or {} for each in (deployment.active, deployment.wanted) if each)
        versions = {(p, files[p]) for files in (before, *published) for p in gone if p in files}
        Removal.objects.bulk_create(
            Removal(agent=slug, source=path.removeprefix(FOLDER), sha256=digest)
            for path, digest in versions
        )


def forget(slug: str, **signal: object) -> None:
    Removal.objects.filter(agent=slug).delete()


def forget_for_other_source(instance: Generation, created: bool, **signal: object) -> None:
    """What a repository or an uploaded folder holds is not the draft's to hide."""
    if created and instance.source != Source.FORM:
        forget(instance.deployment.slug)


def hidden(agent: str) -> set[int]:
    removed = Removal.objects.filter(agent=agent)
    if not (files := set(removed.values_list("source", "sha256"))):
        return set()
    alike = Document.objects.filter(agent=agent, sha256__in=removed.values("sha256"))
    return {row[0] for row in alike.values_list("id", "source", "sha256") if row[1:] in files}
