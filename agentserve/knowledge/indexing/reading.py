"""The first stage: reads each new document, and stores its passages and their words."""

import hashlib
import logging
import tempfile
from collections import Counter
from pathlib import Path, PurePosixPath

from django.db.models import QuerySet
from django.utils import timezone

from agentserve.deployments.models import FileContent
from agentserve.documents import signatures, types
from agentserve.documents.formats import detection
from agentserve.documents.reader import read_file
from agentserve.documents.types import Unreadable
from agentserve.jobs.write_pause import short_write
from agentserve.knowledge.corpus import Corpus
from agentserve.knowledge.engines import keywords
from agentserve.knowledge.indexing.passages import pieces_of, title_of, with_context
from agentserve.knowledge.indexing.progress import IndexingError, Progress
from agentserve.knowledge.models import Collection, Document, Passage, passage_range
from agentserve.text.words import words_of

logger = logging.getLogger("agentserve.knowledge")

_READ_SECONDS = 120
_PASSAGES_A_WRITE = 50
_ROWS_A_QUERY = 500
_MOST_LISTED_WORDS = 100_000
_PLAIN_TEXT = (".md", ".txt", ".csv", ".tsv", ".rst")


def read_all(collection: Collection, corpus: Corpus, progress: Progress) -> None:
    ids = _plan(corpus, again=not collection.total)
    waiting = [
        document
        for rows in _in_batches(ids)
        for document in rows.filter(state=Document.State.WAITING).order_by("id")
    ]
    progress.begin(len(ids) - len(waiting), len(ids))
    changed = []
    for document in waiting:
        if (data := _content(corpus, document)) is None:
            changed.append(document.source)
        else:
            _index(document, data, corpus.knowledge.settings.language)
            progress.advance(1)
    if changed:
        raise IndexingError(f"{changed[0]} has changed since the agent was loaded. Reload it.")
    _sum_up(ids, progress, embeds=bool(corpus.knowledge.settings.embedding))


def _in_batches(ids: list[int]) -> list[QuerySet[Document]]:
    starts = range(0, len(ids), _ROWS_A_QUERY)
    return [Document.objects.filter(id__in=ids[at : at + _ROWS_A_QUERY]) for at in starts]


def _plan(corpus: Corpus, *, again: bool) -> list[int]:
    """Give each file a row. With `again`, those that failed get another try."""
    knowledge, own = corpus.knowledge, Document.objects.filter(agent=corpus.agent)
    keys = list(knowledge.sources)
    ids: list[int] = []
    for at in range(0, len(keys), _ROWS_A_QUERY):
        batch = keys[at : at + _ROWS_A_QUERY]
        rows = own.filter(key__in=batch)
        files = [(key, knowledge.sources[key]) for key in batch]
        new = [
            Document(agent=corpus.agent, key=key, source=source, sha256=knowledge.files[source])
            for key, source in files
        ]
        with short_write():
            # This comes first, since it keeps the cleanup from taking a row that is used again.
            if rows.update(used_at=timezone.now()) < len(batch):
                Document.objects.bulk_create(new, ignore_conflicts=True)
            if again:
                rows.filter(state=Document.State.FAILED).update(state=Document.State.WAITING)
        ids += rows.values_list("id", flat=True)
    return sorted(ids)


def _content(corpus: Corpus, document: Document) -> bytes | None:
    """None if the file is gone, or is no longer the one that the agent was loaded with."""
    stored = FileContent.objects.filter(deployment__slug=corpus.agent, sha256=document.sha256)
    if (uploaded := stored.values_list("data", flat=True).first()) is not None:
        return bytes(uploaded)
    if (folder := corpus.knowledge.folder) is None:
        return None
    try:
        data = (folder / document.source).read_bytes()
    except OSError:
        return None
    return data if hashlib.sha256(data).hexdigest() == document.sha256 else None


def _index(document: Document, data: bytes, language: str) -> None:
    row = Document.objects.filter(id=document.id, state=Document.State.WAITING)
    if not row.exists():  # Another collection's job was quicker.
        return
    try:
        content = _read(data, document.source)
    except Unreadable as error:
        said = "%s: knowledge/%s is left out. It %s"
        agent = {"agent": document.agent}
        logger.warning(said, document.agent, document.source, error.fault, extra=agent)
        row.update(state=Document.State.FAILED, problem=f"This file {error.fault}")
        return
    title, first = title_of(content, document.source), passage_range(document.id)[0]
    passages = [
        Passage(id=place, document=document, page=each.page, section=each.section, text=each.text)
        for place, each in enumerate(pieces_of(content, document.source), first)
    ]
    vocabulary: Counter[str] = Counter()
    word_count = 0
    for at in range(0, len(passages), _PASSAGES_A_WRITE):
        batch = passages[at : at + _PASSAGES_A_WRITE]
        words = {p.id: words_of(with_context(title, p.section, p.text), language) for p in batch}
        for each in words.values():
            vocabulary.update(set(each))
            word_count += len(each)
        with short_write():
            Passage.objects.bulk_create(batch, ignore_conflicts=True)
            keywords.add(words)
            if batch[-1] is passages[-1]:
                row.update(
                    state=Document.State.READY,
                    title=title,
                    problem=_left_out(content),
                    passage_count=len(passages),
                    word_count=word_count,
                    vocabulary=vocabulary,
                )


def _read(data: bytes, source: str) -> types.Document:
    name, start = PurePosixPath(source).name, data[: signatures.START_BYTES]
    if signatures.is_image(start):
        raise Unreadable("unsupported", "is an image, and only text can be searched.")
    # Plain text is only decoded, which takes far less time than starting a child does.
    is_plain = name.lower().endswith(_PLAIN_TEXT) and len(data) < types.MAX_TEXT_CHARS
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        if is_plain and not (signatures.is_pdf(start) or start.startswith(b"PK")):
            content = detection.read(Path(file.name), name, "")
        else:
            content = read_file(Path(file.name), name, seconds=_READ_SECONDS)
    if not (isinstance(content, types.Document) and content.has_text):
        raise Unreadable("empty", "has no text. If it is a scan, run text recognition (OCR) on it.")
    return content


def _left_out(content: types.Document) -> str:
    blank = sum(not page.text.strip() for page in content.sections if content.format == "pdf")
    notes = {
        f"Only the first {types.MAX_TEXT_CHARS:,} characters are indexed.": content.cut,
        f"No text was found on {blank:,} of its {len(content.sections):,} pages.": blank,
    }
    return " ".join(note for note, applies in notes.items() if applies)


def _sum_up(ids: list[int], progress: Progress, *, embeds: bool) -> None:
    vocabulary: Counter[str] = Counter()
    ready, passages, words = [], 0, 0
    for rows in _in_batches(ids):
        for document in rows.filter(state=Document.State.READY).iterator(50):
            ready.append(document.id)
            vocabulary.update(document.vocabulary)
            passages, words = passages + document.passage_count, words + document.word_count
    progress.save(
        stage=Collection.Stage.EMBEDDING if embeds and ready else Collection.Stage.READY,
        done=0,
        total=passages,
        error="",
        documents=sorted(ready),
        passages=passages,
        words=words,
        vocabulary={w: n for w, n in vocabulary.most_common(_MOST_LISTED_WORDS) if n > 1},
    )
