"""Draws a run as an SVG: one panel of bars for each measure, from zero on a linear scale."""

import textwrap
from dataclasses import dataclass
from html import escape

from benchmarks.compare.measures import MEASURES
from benchmarks.compare.results import Results, Series, number
from benchmarks.compare.servers import SERVERS

_PANEL, _LABEL, _BAR = 560, 235, 200
_MARGIN, _ROW, _HEAD = 20, 24, 34
_COLOURS = {"ours": "#2563eb", "peer": "#8b95a5", "direct": "#d3d8e0"}


@dataclass(frozen=True)
class Panel:
    title: str
    measure: str
    figures: tuple[str, ...]


CAVEAT = (
    "The unpaced model sends its whole reply at once, which suits a server that merges deltas, as "
    "agentserve does. It stores every event, Agno and Pydantic AI only the end of a run, and the "
    "AI SDK nothing."
)
_PANELS = (
    Panel("8 paced sessions, CPU a turn, ms", "paced-8", ("cpu_ms",)),
    Panel("8 paced sessions, usual gap in the text, ms", "paced-8", ("gap_ms",)),
    Panel("200 paced sessions, p99 turn time, ms", "paced-200", ("p99_ms",)),
    Panel("200 paced sessions, median first text, ms", "paced-200", ("first_text_ms",)),
    Panel("Turns a second, unpaced (more is better)", "throughput", ("turns_per_s",)),
    Panel("First text, one at a time, ms", "latency", ("first_text_ms",)),
    Panel("The heavy turn, CPU ms", "heavy", ("cpu_ms",)),
    Panel("64 paced sessions, CPU a turn, ms", "paced-64", ("cpu_ms",)),
    Panel("First start to ready, s", "startup", ("first_start_s",)),
    Panel("Restart to ready, s", "startup", ("restart_s",)),
    Panel("A long session, ms a turn", "long-session", ("early_ms", "late_ms")),
    Panel("A full database (more is better)", "stored", ("empty_turns_per_s", "full_turns_per_s")),
    Panel("Idle streams and parked approvals", "idle", ("rss_mb_before", "rss_mb", "pss_mb")),
)


@dataclass(frozen=True)
class Bar:
    label: str
    colour: str
    series: Series
    figure: str


def svg(results: Results) -> str:
    panels = [(panel.title, bars) for panel in _PANELS if (bars := _bars(panel, results))]
    shapes, top = [], _MARGIN
    for first in range(0, len(panels), 2):
        pair = panels[first : first + 2]
        for column, (title, bars) in enumerate(pair):
            left = _MARGIN + column * _PANEL
            shapes += [f'<g transform="translate({left} {top})">', *_draw(title, bars), "</g>"]
        top += _HEAD + _ROW * max(len(bars) for _, bars in pair) + _MARGIN
    for note in (
        f"Medians, with a line from the lowest repeat to the highest. {results.about['Hardware']}.",
        *textwrap.wrap(CAVEAT, 150),
    ):
        top += 18
        shapes.append(f'<text x="{_MARGIN}" y="{top}" fill="#5b6472">{escape(note)}</text>')
    width, height = 2 * (_PANEL + _MARGIN), top + _MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13">',
            "<title>agentserve and its peers on the standard turn</title>",
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _bars(panel: Panel, results: Results) -> list[Bar]:
    bars, everyone = [], results.series.get(panel.measure, {})
    for name, series in everyone.items():
        server = SERVERS[name]
        for figure in panel.figures:
            label = server.label
            if len(panel.figures) > 1:
                store = "PostgreSQL" if server.uses_services else "SQLite"
                label = f"{store}: {MEASURES[panel.measure].columns[figure]}"
            bars.append(Bar(label, _COLOURS[server.role], series, figure))
    return bars


def _draw(title: str, bars: list[Bar]) -> list[str]:
    shapes = [f'<text y="16" font-size="15" font-weight="bold">{escape(title)}</text>']
    highest = max((value for bar in bars for value in bar.series.values(bar.figure)), default=0)
    scale = _BAR / (highest or 1)
    for row, bar in enumerate(bars):
        top, end = _HEAD + row * _ROW, float(_LABEL)
        median = bar.series.median(bar.figure)
        notes = [] if median is None else [number(median)]
        if median is not None:
            values = bar.series.values(bar.figure)
            start, end = (_LABEL + value * scale for value in (min(values), max(values)))
            shapes += [
                f'<rect x="{_LABEL}" y="{top}" width="{max(1, median * scale):.1f}" height="16" '
                f'fill="{bar.colour}"/>',
                f'<path d="M{start:.1f} {top + 8}H{end:.1f}" stroke="black"/>',
            ]
        if bar.series.errors:
            notes.append(f"({bar.series.errors} errors)")
        elif bar.series.failures:
            notes.append("(failed)")
        shapes += [
            f'<text x="{_LABEL - 8}" y="{top + 13}" text-anchor="end">{escape(bar.label)}</text>',
            f'<text x="{end + 6:.1f}" y="{top + 13}">{" ".join(notes) or "not measured"}</text>',
        ]
    return shapes
