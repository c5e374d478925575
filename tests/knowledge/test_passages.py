import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentserve.documents.types import Document, Section
from agentserve.knowledge.indexing.passages import MOST_BYTES, pieces_of, title_of
from agentserve.text.citation_markers import cited_numbers
from agentserve.text.words import query_words, words_of


def text_document(text):
    return Document("text", [Section("", text)])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(["word ", "End. ", "\n", "\n\n", "\n# Head\n", "語" * 400, "x" * 900]))
)
def test_passages_keep_every_character_and_stay_within_the_limit(parts):
    text = "".join(parts * 3)
    pieces = [piece.text for piece in pieces_of(text_document(text), "a.md")]
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(0 < len(piece.encode()) <= MOST_BYTES for piece in pieces)


def test_a_passage_knows_the_headings_above_it_and_code_has_none():
    text = "# Guide\n## Pay\n### Cards\nVisa.\n```\n# comment\n```\n## Ship\nBy post."
    sections = [piece.section for piece in pieces_of(text_document(text), "a.md")]
    assert sections == ["Pay > Cards", "Ship"]


def test_each_passage_of_a_table_has_its_header_and_whole_rows():
    rows = [f"kettle {number},{number}. A good one" for number in range(300)]
    pieces = list(pieces_of(text_document("\n".join(["item,price", *rows])), "prices.CSV"))
    lines = [piece.text.split("\n") for piece in pieces]
    assert len(lines) > 1 and {each[0] for each in lines} == {"item,price"}
    assert [row for each in lines for row in each[1:]] == rows


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("\n# **Refunds**\nText", "Refunds"),
        ('---\ntitle: "Returns"\n---\n# Other', "Returns"),
        ("Text\n# Later", "Price list"),
    ],
)
def test_a_title_is_what_the_document_opens_with_or_its_name(text, title):
    assert title_of(text_document(text), "docs/Price list.md") == title


def test_word_forms_follow_the_language():
    assert query_words("Häuser", "german") == words_of("Haus", "german")
    assert query_words("What is the refund?", "english") == words_of("refunded", "english")
    assert query_words("IT", "english") == ["it"]


def test_code_and_links_hold_no_citation():
    text = "Yes [2][1], and [2, 7]. See `rows[3]`, [4](https://a.example) and\n```\nx[5]\n```"
    assert cited_numbers(text) == [2, 1, 7]
