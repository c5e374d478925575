"""What the pages show of a corpus: how far its index is, and each document's state."""

from dataclasses import dataclass
from typing import Any

from django.core.paginator import Paginator
from django.http import Http404, HttpRequest

from agentserve.console.pages import paged
from agentserve.knowledge.corpus import Corpus
from agentserve.knowledge.indexing.job import ensure_indexed
from agentserve.knowledge.models import Collection, Document

_A_PAGE = 25


@dataclass(frozen=True)
class Row:
    source: str
    key: str
    document: Document | None

    @property
    def state(self) -> str:
        return self.document.state if self.document else Document.State.WAITING


def documents(request: HttpRequest, corpus: Corpus | None) -> dict[str, Any]:
    """Those that failed come first, since they are the ones to act on."""
    if corpus is None:
        return {}
    collection, sources = ensure_indexed(corpus), corpus.knowledge.sources
    own = Document.objects.filter(agent=corpus.agent).defer("vocabulary")
    failed = {*own.filter(state=Document.State.FAILED).values_list("key", flat=True)} & {*sources}
    wanted = request.GET.get("name", "").strip()
    keys = [key for key, source in sources.items() if wanted.casefold() in source.casefold()]
    keys.sort(key=lambda key: (key not in failed, sources[key].casefold()))
    page = Paginator(keys, _A_PAGE).get_page(request.GET.get("page"))
    known = {each.key: each for each in own.filter(key__in=list(page))}
    return paged(page) | {
        "collection": collection,
        "is_ready": collection.stage == Collection.Stage.READY,
        "count": len(sources),
        "has_many": len(sources) > _A_PAGE,
        "failed": len(failed),
        "wanted_name": wanted,
        "rows": [Row(sources[key], key, known.get(key)) for key in page],
    }


def passages(request: HttpRequest, corpus: Corpus | None, key: str) -> dict[str, Any]:
    if corpus is None or key not in corpus.knowledge.sources:
        raise Http404
    if (document := Document.objects.filter(agent=corpus.agent, key=key).first()) is None:
        raise Http404
    page = Paginator(document.passages.order_by("id"), _A_PAGE).get_page(request.GET.get("page"))
    return paged(page) | {"document": document}
