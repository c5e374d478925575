"""Removes the parts of the index that no agent has used for a while."""

from collections import defaultdict
from datetime import timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from agentserve import jobs
from agentserve.jobs.write_pause import short_write
from agentserve.knowledge.engines import keywords, pgvector
from agentserve.knowledge.models import Collection, Document, VectorBlock
from agentserve.loader.declarations.knowledge import KnowledgeSettings

_REPLACED = timedelta(days=1)
# An agent's last index stays longer, since its server may only be off and embeddings cost money.
_ABANDONED = timedelta(days=30)


def stale() -> QuerySet[Collection]:
    now = timezone.now()
    later = Collection.objects.filter(agent=OuterRef("agent"), used_at__gt=OuterRef("used_at"))
    replaced = Q(Exists(later), used_at__lt=now - _REPLACED)
    return Collection.objects.filter(replaced | Q(used_at__lt=now - _ABANDONED))


def drop_agent(slug: str, **signal: object) -> None:
    Collection.objects.filter(agent=slug).delete()
    if Document.objects.filter(agent=slug).exists():
        jobs.enqueue(remove_unused, timeout=3600)


def remove_unused() -> None:
    stale().delete()
    began = timezone.now()
    models: dict[int, set[str]] = defaultdict(set)
    busy = set()
    for collection in Collection.objects.defer("files", "vocabulary"):
        settings = KnowledgeSettings.model_validate(collection.origin["settings"])
        for document in collection.documents:
            models[document].add(settings.embedding_key)
        if collection.stage != Collection.Stage.READY:
            busy.add(collection.agent)
    idle = Document.objects.exclude(agent__in=busy).filter(used_at__lt=began)
    # A failed document is in no collection, and its row is what says why.
    served = Collection.objects.values("agent")
    unread = idle.exclude(state=Document.State.FAILED, agent__in=served)
    for document in set(unread.values_list("id", flat=True)) - models.keys():
        with short_write():
            if idle.select_for_update().filter(id=document).values("id").first():
                keywords.remove(document)
                pgvector.remove(document)
                Document.objects.filter(id=document).delete()
    blocks = VectorBlock.objects.filter(document__in=idle)
    for document, model in set(blocks.values_list("document_id", "model")):
        if model not in models[document]:
            with short_write():
                if idle.select_for_update().filter(id=document).values("id").first():
                    pgvector.remove(document, model)
                    VectorBlock.objects.filter(document_id=document, model=model).delete()
