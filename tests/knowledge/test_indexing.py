"""The job, run here step by step, so that a test can look between the steps."""

import itertools
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from agentserve.knowledge import cleanup, scope
from agentserve.knowledge.corpus import Corpus
from agentserve.knowledge.engines import keywords, pgvector
from agentserve.knowledge.indexing import job
from agentserve.knowledge.models import Collection, Document, Passage, VectorBlock
from agentserve.loader import LoadError, load
from agentserve.text.words import query_words
from tests.knowledge.embeddings_server import KEY
from tests.knowledge.library import write_agent

NOTES = {"a.md": "We refund.", "b.md": "A parcel.", "c.md": "A password."}


@pytest.fixture
def corpus_of(db, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTSERVE_MODEL", "chat:any")
    monkeypatch.setenv("EMBED_KEY", KEY)
    scope._contents.cache_clear()  # Each test's rollback frees its ids.
    folders = (tmp_path / str(number) for number in itertools.count())

    def make(documents, settings=""):
        root = write_agent(next(folders), documents, **{"knowledge.toml": settings})
        return Corpus.of_project(load(root, "shop"))

    return make


def run(corpus):
    job.index(job.ensure_indexed(corpus, retry=True).id)
    return job.ensure_indexed(corpus)


def found(corpus, query, limit=10):
    within = scope.scope_of(corpus, job.ensure_indexed(corpus))
    ids = keywords.rank(query_words(query, "english"), within.shown, within.statistics, limit)
    return [Passage.objects.get(id=each).document.source for each in ids]


def test_only_changed_files_are_indexed_again_and_each_version_finds_its_own(corpus_of, embedder):
    run(first := corpus_of(NOTES, embedder.settings))
    embedder.texts.clear()
    run(second := corpus_of({"a.md": "We refund.", "b.md": "A courier."}, embedder.settings))
    assert embedder.texts == ["b\nA courier."] and Document.objects.count() == 4
    assert found(second, "parcel password") == [] and found(second, "courier") == ["b.md"]
    assert found(first, "parcel courier") == ["b.md"]
    assert run(second).in_pgvector == pgvector.is_installed()


def test_part_of_a_first_index_is_never_searched_and_a_cut_job_goes_on(corpus_of, monkeypatch):
    monkeypatch.setattr("agentserve.knowledge.indexing.progress._SLICE_SECONDS", -1)
    corpus = corpus_of(NOTES)
    for done in (1, 2, 3):
        assert scope.scope_of(corpus, run(corpus)) is None
        assert Passage.objects.count() == done
    assert run(corpus).stage == "ready"

    later = corpus_of({"a.md": "We refund.", "d.md": "Refund too.", "e.md": "And refund."})
    assert job.ensure_indexed(later).stage == "reading"
    assert found(later, "refund parcel") == ["a.md"]


def test_a_failure_says_why_and_the_next_try_goes_on(corpus_of, embedder, monkeypatch):
    corpus = corpus_of(NOTES, embedder.settings)
    monkeypatch.setenv("EMBED_KEY", "wrong-key")
    assert "Check EMBED_KEY" in run(corpus).error
    assert found(corpus, "parcel") == ["b.md"]
    monkeypatch.setenv("EMBED_KEY", KEY)
    assert (run(corpus).stage, run(corpus).error) == ("ready", "")


def test_a_file_that_changed_after_the_load_is_not_stored_as_the_old_one(corpus_of):
    corpus = corpus_of(NOTES)
    (corpus.knowledge.folder / "b.md").write_text("Changed.")
    assert "b.md has changed" in run(corpus).error
    assert not Passage.objects.filter(text="Changed.").exists()


def test_a_large_collection_scores_only_likely_matches_and_finds_the_best(corpus_of, monkeypatch):
    notes = {f"{n}.md": f"alpha {'beta' * (n % 2)} filler{n}" for n in range(12)}
    notes |= {f"other{n}.md": "unrelated" for n in range(14)}
    run(corpus := corpus_of(notes | {"best.md": "alpha beta gamma"}))
    monkeypatch.setattr(keywords, "MOST_SCORED", 3)
    assert found(corpus, "alpha beta gamma", 1) == ["best.md"]
    assert len(found(corpus, "alpha beta gamma", 13)) == 13


def test_the_cleanup_removes_only_what_no_collection_in_use_has(corpus_of, embedder):
    run(corpus_of(NOTES, embedder.settings))
    Collection.objects.update(used_at=timezone.now() - timedelta(days=2))
    assert not cleanup.stale().exists()
    run(kept := corpus_of({"a.md": "We refund."}))
    cleanup.remove_unused()
    assert [each.text for each in Passage.objects.all()] == ["We refund."]
    assert found(kept, "refund") == ["a.md"] and not VectorBlock.objects.exists()
    cleanup.drop_agent("shop")
    cleanup.remove_unused()
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM knowledge_words")
        assert (cursor.fetchone(), Document.objects.count()) == ((0,), 0)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('language = "germen"', "german"),
        ('embedding = "anthropic:any"', "embeddings come from"),
        ('reranker = "openai:any"', "starts with local:"),
    ],
)
def test_bad_settings_stop_the_load_with_their_cause(corpus_of, settings, cause):
    with pytest.raises(LoadError, match=cause):
        corpus_of(NOTES, settings)
