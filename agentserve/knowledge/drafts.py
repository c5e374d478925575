"""A draft's documents are indexed as they are uploaded, so that Publish has nothing to wait for."""

import tomllib
from collections.abc import Mapping

from pydantic import ValidationError

from agentserve.deployments.drafts import contents
from agentserve.deployments.models import Draft
from agentserve.knowledge.corpus import Corpus, environment
from agentserve.knowledge.indexing.job import ensure_indexed
from agentserve.knowledge.models import Collection
from agentserve.loader.declarations.knowledge import (
    FOLDER,
    SETTINGS,
    Knowledge,
    KnowledgeSettings,
    is_document,
)


def corpus_of(draft: Draft) -> Corpus | None:
    """None if the draft has no document."""
    files = {
        path.removeprefix(FOLDER): digest
        for path, digest in draft.files.items()
        if path.startswith(FOLDER) and is_document(path)
    }
    if not files:
        return None
    deployment = draft.deployment
    env = environment(deployment.slug, None, confined=deployment.confined)
    return Corpus(deployment.slug, Knowledge(settings_of(draft), files), env)


def written_settings(draft: Draft) -> dict[str, object]:
    digest = draft.files.get(SETTINGS)
    return tomllib.loads(contents.read(draft.deployment_id, digest).decode()) if digest else {}


def settings_of(draft: Draft) -> KnowledgeSettings:
    """Defaults stand in for settings that this server cannot use. The draft's build says why."""
    try:
        return KnowledgeSettings.model_validate(written_settings(draft))
    except ValidationError:
        return KnowledgeSettings()


def index_changes(slug: str, draft: Draft, before: Mapping[str, str], **signal: object) -> None:
    changed = {path for path, _ in before.items() ^ draft.files.items()}
    if any(path == SETTINGS or path.startswith(FOLDER) for path in changed):
        corpus = corpus_of(draft)
        # Whatever an earlier draft's job has finished is kept, and the new job goes on from there.
        unfinished = Collection.objects.filter(agent=slug, origin__folder="")
        unfinished = unfinished.exclude(stage=Collection.Stage.READY)
        unfinished.exclude(key=corpus.knowledge.key if corpus else "").delete()
        if corpus:
            ensure_indexed(corpus, retry=True)
