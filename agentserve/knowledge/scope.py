"""Which documents a search may return."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from agentserve.knowledge import removals
from agentserve.knowledge.corpus import Corpus
from agentserve.knowledge.engines.keywords import Statistics
from agentserve.knowledge.models import Collection, Document


@dataclass(frozen=True)
class Scope:
    documents: list[int]
    hidden: set[int]
    statistics: Statistics

    @cached_property
    def shown(self) -> list[int]:
        return [each for each in self.documents if each not in self.hidden]


def scope_of(corpus: Corpus, collection: Collection) -> Scope | None:
    """None while the agent's first index is being built, since a part must not pass for all."""
    if collection.stage != Collection.Stage.READING:
        documents, statistics = _contents(collection.id)
    elif earlier := earlier_collection(collection):
        ready = Document.objects.filter(agent=corpus.agent, state=Document.State.READY)
        wanted = corpus.knowledge.sources
        documents = [each for each, key in ready.values_list("id", "key") if key in wanted]
        statistics = _contents(earlier)[1]
        if not documents:
            return None
    else:
        return None
    return Scope(documents, removals.hidden(corpus.agent), statistics)


def earlier_collection(collection: Collection) -> int | None:
    read = Collection.objects.filter(agent=collection.agent, passages__gt=0)
    return read.order_by("used_at").values_list("id", flat=True).last()


@lru_cache(maxsize=32)
def _contents(collection_id: int) -> tuple[list[int], Statistics]:
    """These never change once the documents are read, and no id is ever used twice."""
    row = Collection.objects.defer("files").get(id=collection_id)
    return row.documents, Statistics(row.passages, row.words, row.vocabulary)
