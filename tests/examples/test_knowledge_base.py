"""examples/knowledge-base, from conversations to Markdown files and cited answers."""

import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from markdown_it import MarkdownIt

from agentserve.testing import call, say
from tests.examples.record import EXAMPLES
from tests.servers import data, ok

SLUG = "knowledge-base"


@pytest.fixture(scope="module")
def base_site(make_site):
    with closing(make_site(EXAMPLES / SLUG)) as site:
        yield site


@pytest.fixture
def base(base_site):
    return base_site.agent(SLUG)


def remember(base, title, fact, kind="systems"):
    return ok(base.call("remember", {"kind": kind, "title": title, "fact": fact}))


def correct(base, source, old, new):
    return ok(base.call("correct", {"source": source, "old": old, "new": new}))


def found(base, query):
    return ok(base.call("search_pages", {"query": query}))["result"]["passages"]


def read(base, path):
    return base.get(f"/channels/pages/{path}")


def downloaded(base):
    with zipfile.ZipFile(io.BytesIO(read(base, "all.zip").content)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def test_what_one_person_says_is_corrected_by_another_and_cited_after_a_restart(base_site, model):
    def turn(user, *steps):
        model.add(*steps)
        chat = base_site.agent(SLUG, **{"X-Agent-User": user}).start("Hello")
        [end] = data(chat.settle(), "turn.completed")
        return [(each["source"], each["text"]) for each in end.get("citations", [])]

    old, new, page = "It uses MySQL.", "It uses PostgreSQL.", "systems/billing.md"
    turn("member1", call("remember", kind="systems", title="Billing", fact=old), say("Saved."))
    turn("member2", call("correct", source=page, old="- it uses mysql", new=new), say("Done."))
    base_site.kill()
    base_site.start()

    look = call("search_pages", query="What does billing use?")
    assert turn("member3", look, say("PostgreSQL [1], and more [9].")) == [(page, f"- {new}")]
    assert turn("member3", say("I read nothing [1].")) == []
    base = base_site.agent(SLUG)
    assert read(base, page).text.startswith(f"# Billing\n\n- {new} *(member2, 20")
    assert f"- [Billing]({page})" in read(base, "index.md").text
    assert downloaded(base)[page] == read(base, page).text
    assert read(base_site.agent(SLUG, "not-a-token"), "all.zip").status_code == 401


def test_writers_at_once_lose_no_fact_and_only_one_of_their_corrections_wins(base):
    facts = [f"Rule {number} holds." for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda fact: remember(base, "Rota", fact), facts * 2))
        [page] = found(base, "rota")
        assert sorted(page["text"].splitlines()) == [f"- {fact}" for fact in facts]

        news = [f"Rule 0 is now {number}." for number in range(8)]
        ends = list(pool.map(lambda new: correct(base, page["source"], facts[0], new), news))
    [winner] = [new for new, end in zip(news, ends, strict=True) if not end["isError"]]
    assert all(winner in str(end) for end in ends if end["isError"])
    [page] = found(base, "rota")
    assert sorted(page["text"].splitlines()) == [f"- {fact}" for fact in (winner, *facts[1:])]


@pytest.mark.parametrize(
    ("title", "stem"),
    [
        ("../../etc/passwd", "etc-passwd"),
        ("C:\\x\n.env?a=%2e", "c-x-env-a-2e"),
        ("\uff0e\uff0e\uff0fup\u202e", "up"),
        ("NUL", "nul-page"),
        ("C++", "c-plus-plus"),
        ("Cafe\u0301 Team", "café-team"),
        ("हिन्दी", "हिन्दी"),
    ],
)
def test_any_title_gives_a_safe_name_that_can_be_read(base, title, stem):
    name = f"people/{stem}.md"
    assert remember(base, title, "Known.", "people")["result"] == f"Saved in {name}."
    assert read(base, name).text == downloaded(base)[name]


@pytest.mark.parametrize("title", ["", "../..", "x" * 61, "\ufdfa" * 20])
def test_a_title_that_gives_no_name_is_refused(base, title):
    assert "1 to 60 letters" in str(remember(base, title, "Lost."))


def test_markup_in_a_title_or_a_fact_stays_text(base):
    facts = ["<script>x</script> ![a](b) *c*", "1. one\n# two", "- three", "---", "v1. `a_b` &amp;"]
    for fact in facts:
        remember(base, "<i>Markup</i>", fact)
    tokens = MarkdownIt().parse(read(base, "systems/i-markup-i.md").text)
    texts = [each.children[0].content.strip() for each in tokens if each.type == "inline"]
    assert texts == ["<i>Markup</i>", *(fact.replace("\n", " ") for fact in facts)]
    assert [each.type for each in tokens].count("list_item_open") == len(facts)


def test_a_full_page_keeps_its_facts_and_an_empty_one_goes(base):
    ends = [remember(base, "Ledger", f"{number:02}" + "x" * 490) for number in range(21)]
    assert [end["isError"] for end in ends] == [False] * 20 + [True]
    assert "is full" in str(ends[-1]) and len(found(base, "ledger")[0]["text"].splitlines()) == 20

    remember(base, "Pager", "It is loud.")
    correct(base, "systems/pager.md", "It is loud.", "")
    assert read(base, "systems/pager.md").status_code == 404


def test_a_search_matches_word_forms_accents_and_text_without_spaces(base):
    remember(base, "Releases", "We deployed from the Zürich office.", "decisions")
    remember(base, "配送", "配送には三日かかります。", "decisions")
    for query in ("the deploys", "ZURICH", "release"):
        assert found(base, query)[0]["source"] == "decisions/releases.md"
    assert found(base, "配送は何日")[0]["source"] == "decisions/配送.md"
    assert found(base, "lighthouse") == []
