"""Reads the data files that cases are made from."""

import csv
import io
import json
import math
import re
from collections.abc import Callable
from contextvars import ContextVar
from os import PathLike
from pathlib import Path
from typing import Any

from agentserve.text.error_hints import hint, unseen
from agentserve.text.text_files import NotTextError, decode_text

# The folder that holds agent/ and evals/, while its cases load or run.
project_root: ContextVar[Path] = ContextVar("project_root")

_DELIMITERS = ",;\t|"
_TOTAL = re.compile(r"((grand |sub)?totals?|totale|sum|summe|gesamt):?", re.IGNORECASE)
# YAML 1.1 would make `no` false, `012` ten, `1:30` ninety and a date an object.
_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class FixtureError(ValueError):
    """The message names the file, the line and the cause."""


class Row(dict[str, str]):
    """A line of a table."""

    def __missing__(self, name: str) -> str:
        raise KeyError(f"the fixture has no column {name!r}; {hint(str(name), self)}")


def find_fixture(path: str | PathLike[str]) -> Path:
    """A path counts from the project's root, wherever the command was typed."""
    here = Path.cwd()
    above = (folder for folder in (here, *here.parents) if (folder / "agent").is_dir())
    root = project_root.get(None) or next(above, here)
    if not (found := root / path).is_file():
        near = sorted(each.relative_to(root).as_posix() for each in root.glob("fixtures/*.*"))
        raise FixtureError(f"{path} is not a file in {root}; {hint(str(path), near[:50])}")
    return found


def read_fixture(path: str | PathLike[str]) -> Any:
    """Read a JSON or YAML file's value, or the rows of a JSONL, CSV or TSV file.

    A table's rows are dicts of text, by the names in its first line.
    """
    file = find_fixture(path)
    if not (parse := _PARSERS.get(file.suffix.lower())):
        raise FixtureError(f"{path}: a fixture is one of {', '.join(_PARSERS)}; export it as CSV")
    text = fixture_text(file, path)
    try:
        return parse(text)
    except RecursionError:
        cause = "it is nested too deeply"
    except ValueError as error:
        cause = str(error)
    raise FixtureError(f"{path}: {cause}")


def fixture_text(file: Path, name: object = None) -> str:
    """A fixture may also be UTF-16, as the bytes that `json.loads` takes may."""
    content = file.read_bytes()
    try:
        return decode_text(content, encoding=json.detect_encoding(content))
    except NotTextError as error:
        raise FixtureError(f'{name or file}: {error} (in Excel, as "CSV UTF-8")') from None


def _json(text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise FixtureError(f"line {line} is not JSON: {error.msg}") from None


def _unique(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for name, value in pairs:
        if name in found:
            raise FixtureError(f"the name {name!r} is there twice")
        found[name] = value
    return found


def _json_lines(text: str) -> list[Any]:
    # Not splitlines(): it would also break a record at U+2028.
    lines = enumerate(text.split("\n"), 1)
    return [_json(line, number) for number, line in lines if line.strip()]


def _yaml(text: str) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        yaml_implicit_resolvers = {
            None: [
                (f"tag:yaml.org,2002:{tag}", re.compile(rf"({pattern})\Z"))
                for tag, pattern in _PLAIN_SCALARS.items()
            ]
        }

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            _unique([(key.value, None) for key, _ in node.value if isinstance(key.value, str)])
            return super().construct_mapping(node, deep)

    try:
        return yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise FixtureError(f"line {line} is not YAML: {cause}{unseen(text, line)}") from None
    except yaml.YAMLError as error:
        raise FixtureError(f"it is not YAML: {error}") from None


def _table(text: str) -> list[Row]:
    lines = _cells(text)
    if not lines:
        return []
    (first, header), *body = lines
    header = [name.strip() for name in header]
    _unique([(name, None) for name in header if name])
    rows = []
    for number, cells in body:
        names = header + [""] * (len(cells) - len(header))
        named = list(zip(names, cells + [""] * (len(names) - len(cells)), strict=True))
        if stray := [cell for name, cell in named if cell and not name]:
            raise FixtureError(
                f"line {number} has {stray[0][:80]!r} in a column that line {first} does not name. "
                "Start the file with the columns' names, and quote text that holds the separator"
            )
        if cells != header:  # Exports that were joined repeat it.
            rows.append(Row({name: cell for name, cell in named if name}))
    if len(rows) > 1 and _is_totals(rows[-1], rows[:-1]):
        raise FixtureError(
            f"line {body[-1][0]} is a row of totals, which would run as a case. "
            "Delete it, or rename its first cell if it is one"
        )
    return rows


def _is_totals(last: Row, above: list[Row]) -> bool:
    """A case may be called "total" too, so the row must also leave a gap or add a column up."""
    label, *filled = [name for name, cell in last.items() if cell]
    numbers = {name: _number(last[name]) for name in filled}
    if not _TOTAL.fullmatch(last[label]) or None in numbers.values():
        return False
    gap = any(not cell and all(row[name] for row in above) for name, cell in last.items())
    return gap or any(
        math.isclose(total or 0, sum(_number(row[name]) or 0 for row in above))
        for name, total in numbers.items()
    )


def _number(cell: str) -> float | None:
    plain = re.sub(r"[\s$€£%']|[.,](?=\d{3}(\D|$))", "", cell).replace(",", ".")
    return float(plain) if re.fullmatch(r"-?[0-9]*\.?[0-9]+", plain) else None


def _cells(text: str) -> list[tuple[int, list[str]]]:
    if declared := re.match(r'"?sep=(.)"?\n', text):  # Excel's own way to name the separator.
        delimiter, text = declared[1], text[declared.end() - 1 :]
    else:
        # A title may come first, with no separator, and is then refused as a header.
        bare = re.sub(r'"[^"]*"', "", text).strip().split("\n")
        delimiter = max(
            _DELIMITERS, key=lambda d: (bare[0].count(d), all(d in n for n in bare[-2:]))
        )
    # The strict reader, which notices an open quote, also refuses a space after a closing one.
    ends = re.escape(delimiter) + r"\n"
    space = rf"[^\S{ends}]*+"
    text = re.sub(rf'(?<![^{ends}]){space}("(?:[^"]|"")*+"){space}', r"\1", text)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    lines, number = [], 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                lines.append((number, cells))
            number = reader.line_num + 1
    except csv.Error as error:
        raise FixtureError(
            f"line {number} has a quote that is not closed properly: {error}"
        ) from None
    return lines


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".json": _json,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".yaml": _yaml,
    ".yml": _yaml,
    ".csv": _table,
    ".tsv": _table,
}
