"""Reads a web page as Markdown, which keeps its headings, tables and links."""

from pathlib import Path

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

from agentserve.documents.formats.sections import within_limit
from agentserve.documents.formats.text import decoded
from agentserve.documents.types import Document, Section


def read(path: Path) -> Document:
    html, guessed = decoded(path.read_bytes())
    sections, cut = within_limit([Section("", as_markdown(html))])
    return Document("html", sections, cut, guessed_encoding=guessed)


def as_markdown(html: str) -> str:
    page = BeautifulSoup(html, "html.parser")
    for unseen in page(["script", "style", "template", "svg"]):
        unseen.decompose()
    for image in page("img"):
        image.replace_with(f"[picture: {alt}]" if (alt := image.get("alt")) else "[picture]")
    for title in page("title"):
        title.name = "p"
    for cell in page(["td", "th"]):
        for text in cell.find_all(string=lambda text: "|" in text and "\\|" not in text):
            text.replace_with(text.replace("|", "\\|"))
    converter = MarkdownConverter(
        heading_style="ATX",
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
        sup_symbol="^",  # Ten squared would else be read as 102.
    )
    return converter.convert_soup(page).strip()
