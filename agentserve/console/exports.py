"""Rows as CSV, sessions' public events as NDJSON, and a saved eval with its files as a zip."""

import csv
import io
import zipfile
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from django.db.models import QuerySet, Sum, TextField
from django.db.models.functions import Cast, Length
from django.http import HttpResponse

from agentserve.web.errors import Refusal
from agentserve.web.routes import download
from evals.runs.schemas import SavedCase
from sessions.attachments import storage
from sessions.log.records import Record
from sessions.models import Event, Session

# An answer is built whole in memory before it is sent.
MAX_ROWS = 250_000
MAX_CHARS = 100_000_000

# Some spreadsheets also take the full-width forms of these signs.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def rows_as_csv(
    rows: QuerySet[Any],
    columns: Sequence[str],
    name: str,
    cells: Mapping[str, Callable[[Any], object]] | None = None,
) -> HttpResponse:
    """`cells` turns the stored values of some columns into what a reader expects."""
    _check(rows.count(), MAX_ROWS, "rows")
    # PostgreSQL sends all the rows at once, so they are measured first.
    sizes = {f"size_{name}": Sum(Length(Cast(name, TextField())), default=0) for name in columns}
    _check(sum(rows.aggregate(**sizes).values()), MAX_CHARS, "characters")
    text = io.StringIO()
    # Quoted throughout, so that a reader that splits at semicolons finds no new cell in a text.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(column.removeprefix("session__") for column in columns)
    shapes = [(cells or {}).get(column) for column in columns]
    for row in rows.values_list(*columns).iterator():
        pairs = zip(shapes, row, strict=True)
        writer.writerow(_cell(shape(value) if shape else value) for shape, value in pairs)
    # Excel reads UTF-8 only after a byte order mark.
    return download(text.getvalue().encode("utf-8-sig"), "text/csv; charset=utf-8", f"{name}.csv")


def events_as_ndjson(sessions: QuerySet[Session], name: str) -> HttpResponse:
    _check(sessions.aggregate(total=Sum("next_index", default=0))["total"], MAX_ROWS, "events")
    events = Event.objects.filter(session__in=sessions.order_by())
    size = events.aggregate(total=Sum(Length("data"), default=0))["total"]
    _check(size, MAX_CHARS, "characters")
    columns = ("session_id", "index", "type", "turn_uid", "at", "data")
    rows = events.order_by("session_id", "index").values_list(*columns).iterator()
    content = b"".join(f"{Record(*row).line()}\n".encode() for row in rows)
    return download(content, "application/x-ndjson; charset=utf-8", f"{name}.ndjson")


def case_as_zip(case: SavedCase) -> HttpResponse:
    """To be unpacked in the agent's folder."""
    _check(sum(file.size for file in case.files), MAX_CHARS, "bytes")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(case.path, case.source)
        for file in {file.path: file for file in case.files}.values():
            archive.writestr(file.path, storage.load(file).data)
    return download(content.getvalue(), "application/zip", f"{case.case_id.rpartition('/')[2]}.zip")


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, float):
        return round(value, 9)  # A sum of costs ends in noise, as in 0.30000000000000004.
    if isinstance(value, str) and value:
        may_hide_a_formula = value[0].isspace() or not value[0].isprintable()
        if may_hide_a_formula or value.startswith(_FORMULA_STARTS):
            return f"'{value}"
    return value


def _check(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise Refusal("too_large", f"An export holds at most {limit:,} {unit}. Select fewer.")
