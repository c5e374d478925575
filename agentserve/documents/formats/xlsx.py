"""Reads a workbook's sheets as CSV, with the values that a person sees in the cells."""

import csv
import io
import re
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path
from typing import Any

from openpyxl import load_workbook

from agentserve.documents.formats.sections import within_limit
from agentserve.documents.types import MAX_TEXT_CHARS, Document, Section

_LITERALS = re.compile(r'"[^"]*"|\\.')
# A currency in brackets, any other brackets or padding, quoted or escaped text, and a bare sign.
_UNIT_PARTS = re.compile(r'\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|"([^"]*)"|\\(.)|([$€£¥₹])')
_SCALED = re.compile(r"[0#],(?![0#])")


def read(path: Path) -> Document:
    return Document("xlsx", *within_limit(_sheets(path.read_bytes())))


def _sheets(content: bytes) -> Iterator[Section]:
    """A workbook that a program wrote has formulas with no results, so both are read."""
    results, formulas = (
        load_workbook(io.BytesIO(content), read_only=True, data_only=data_only, keep_links=False)
        for data_only in (True, False)
    )
    for sheet, written in zip(results.worksheets, formulas.worksheets, strict=True):
        hidden = "" if sheet.sheet_state == "visible" else ", hidden"
        yield Section(f"Sheet {sheet.title}{hidden}", _as_csv(sheet, written))


def _as_csv(sheet: Any, written: Any) -> str:
    # Many programs state a wrong size, and rows past it would be lost.
    sheet.reset_dimensions()
    written.reset_dimensions()
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    for row, sources in zip(sheet.rows, written.values, strict=True):
        cells = [_shown(cell, source) for cell, source in zip(row, sources, strict=True)]
        while cells and not cells[-1]:
            cells.pop()
        writer.writerow(cells)
        if text.tell() > MAX_TEXT_CHARS:
            return text.getvalue()
    return re.sub(r"\n{4,}", "\n\n\n", text.getvalue()).rstrip("\n")


def _shown(cell: Any, source: Any) -> str:
    match value := cell.value:
        case None:
            # A formula whose result is an empty text has this type.
            return "" if cell.data_type == "str" else str(getattr(source, "text", source) or "")
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, cell.number_format or "")
        case datetime():
            return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    return str(value)


def _number(value: float, form: str) -> str:
    """Nothing is rounded beyond the fifteen digits that Excel itself keeps."""
    if "%" in _LITERALS.sub("", form):
        return f"{value * 100:.15g}%"
    text = str(value) if isinstance(value, int) else f"{value:.15g}"
    usual = form.partition(";")[0]
    # After `0,` the unit is of thousands, and would be wrong beside the whole number.
    if not _SCALED.search(usual):
        unit = "".join(map("".join, _UNIT_PARTS.findall(usual))).strip(" \xa0()+-./")
        if unit:
            return f"{text} {unit}"
    # A postcode or an article's number keeps its leading zeros only through its format.
    return text.zfill(len(form)) if set(form) == {"0"} else text
