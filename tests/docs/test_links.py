"""The links of the Markdown files, as GitHub follows them, and the pages that other files name."""

import re
from functools import cache
from urllib.parse import urlsplit

from markdown_it import MarkdownIt

from agentserve.manual.pages import FOLDER, headings, pages
from tests.docs.code_blocks import PAGES, ROOT, SKILLS

MARKDOWN = [*PAGES, *SKILLS, *ROOT.glob("examples/*/README.md")]
SOURCES = ("agentserve", "sessions", "channels_app", "evals", "benchmarks", "scripts")


@cache
def tokens(path):
    return MarkdownIt().enable("table").parse(path.read_text(encoding="utf-8"))


def links(path):
    for token in tokens(path):
        for child in token.children or ():
            link = urlsplit(child.attrs.get("href") or child.attrs.get("src") or "")
            if not link.scheme and (link.path or link.fragment):
                yield (path.parent / link.path).resolve() if link.path else path, link


def leads_somewhere(target, anchor):
    return target.exists() and (not anchor or anchor in [a for *_, a in headings(tokens(target))])


def test_every_link_and_anchor_leads_somewhere():
    broken = [
        f"{path.relative_to(ROOT)}: {link.geturl()}"
        for path in MARKDOWN
        for target, link in links(path)
        if not leads_somewhere(target, link.fragment)
    ]

    assert broken == []


def test_the_index_lists_every_page_under_its_kind_and_no_two_have_one_name():
    assert sorted(page.file for page in pages().values()) == sorted(FOLDER.rglob("*.md"))
    assert all(page.folder.partition("/")[0] == page.kind.lower() for page in pages().values())


def test_the_readme_links_to_every_page():
    linked = {target for target, _ in links(ROOT / "README.md")}

    assert [name for name, page in pages().items() if page.file.resolve() not in linked] == []


def test_the_pages_that_the_source_and_the_notes_name_exist():
    code = [path for folder in SOURCES for path in (ROOT / folder).rglob("*.py")]
    files = [*code, *ROOT.glob("*.md"), *ROOT.glob("deploy/*.*")]
    text = "".join(path.read_text(encoding="utf-8") for path in files)

    paths = set(re.findall(r"(?<![\w/])docs/[\w/-]+\.md", text))
    assert paths and [path for path in paths if not (ROOT / path).is_file()] == []
    assert set(re.findall(r"`agentserve docs ([a-z][\w-]*)", text)) <= set(pages())
