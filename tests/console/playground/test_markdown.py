import re

import pytest

from agentserve.console.playground.markdown import render
from agentserve.console.playground.tags import arguments


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>",
        "<img src=x onerror=alert(1)> <iframe src=x>",
        "![x](https://elsewhere.example/?secret)",
        "![x][ref]\n\n[ref]: data:image/png;base64,AAAA",
        "[x](javascript:alert(1)) [y](JaVa&#115;cript:alert(1)) <javascript:alert(1)>",
        '```"><script>\n</code><script>\n```',
        "```html\n<script>alert(1)</script>\n```",
        "|a|\n|:-:|\n|<style>|",
        "<script>" * 20_000,
    ],
    ids=lambda text: text[:30],
)
def test_markdown_can_neither_run_nor_fetch(text):
    tags = " ".join(re.findall(r"<[^>]*>", render(text)))

    assert not re.search(r"script|img|iframe|style|src=|onerror|data:", tags, re.IGNORECASE)


@pytest.mark.parametrize(
    ("written", "address"),
    [
        ("report.md", "/files?a&amp;file=report.md"),
        ("./src/a&b.py:12", "/files?a&amp;file=src/a%26b.py"),
        ("main.py:12", "/files?a&amp;file=main.py"),
        ("sandbox:/workspace/é.csv#L2", "/files?a&amp;file=%C3%A9.csv"),
        ("/srv/state/workspaces/shop/ses_1/out/a.txt", "/files?a&amp;file=out/a.txt"),
        *((kept, kept) for kept in ("https://a.example/b.md", "//a.example/b", "/shop/v1/files/f")),
        *((kept, kept) for kept in ("#top", "mailto:1@a.example")),
    ],
)
def test_only_a_link_to_a_workspace_file_leads_to_the_files_tab(written, address):
    html = render(f"[x]({written}) ![y]({written})", "/files?a")

    assert re.findall(r'href="(.*?)"', html) == [address] * 2


def test_markdown_keeps_tables_links_and_code_in_any_language():
    html = render("|a|\n|-:|\n|[b](https://example.com)|\n\n```Python\npass\n```\n```zz\n1<2\n```")

    assert '<td align="right"><a href="https://example.com"' in html
    assert '<span class="hl-k">pass</span>' in html
    assert "1&lt;2" in html


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("two\nlines", "two\nlines"),
        (12, "12"),
        ("12", '"12"'),
        ("null", '"null"'),
        ("", '""'),
        ("padded ", '"padded "'),
        ("pay\u200b\u202eme", "pay[U+200B][U+202E]me"),
        (["é\U000e0041"], '[\n  "é[U+E0041]"\n]'),
    ],
)
def test_an_approvals_input_hides_nothing(value, shown):
    assert arguments({"to": value}) == [("to", shown)]
