"""Reads a PDF's text, page by page."""

import re
from collections.abc import Iterator
from pathlib import Path

import pypdfium2
from pypdfium2 import raw

from agentserve.documents.formats.sections import within_limit
from agentserve.documents.types import Document, Section, Unreadable

# A font that does not say which letters it draws gives control characters.
_NO_LETTERS = re.compile("[\x00-\x08\x0e-\x1f]")


def read(path: Path) -> Document:
    try:
        pdf = pypdfium2.PdfDocument(path)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            fault = "is encrypted, and needs a password. Send a copy without one."
            raise Unreadable("encrypted", fault) from None
        raise
    pdf.init_forms()
    sections, cut = within_limit(_pages(pdf))
    return Document("pdf", sections, cut, raw.FPDF_GetSecurityHandlerRevision(pdf) != -1)


def _pages(pdf: pypdfium2.PdfDocument) -> Iterator[Section]:
    for index in range(len(pdf)):
        page = pdf[index]
        # What was typed into a form is no part of the page's text until the two are merged.
        if raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) == raw.FLATTEN_SUCCESS:
            page.close()
            page = pdf[index]
        text = page.get_textpage().get_text_bounded(errors="replace")
        page.close()
        # PDFium writes U+0002 for a hyphen at the end of a line.
        text = text.replace("\r\n", "\n").replace("\x02", "-")
        yield Section(f"Page {index + 1}", _NO_LETTERS.sub("", text))
