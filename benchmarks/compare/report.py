"""Writes a run as Markdown tables, as JSON and as a plot."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from benchmarks.compare import plot
from benchmarks.compare.measures import MEASURES
from benchmarks.compare.results import Results, Series, number
from benchmarks.compare.servers import SERVERS
from benchmarks.compare.targets import verdicts


def write(results: Results, folder: Path) -> None:
    (folder / "results.json").write_text(json.dumps(asdict(results), indent=1) + "\n")
    (folder / "results.md").write_text(markdown(results))
    (folder / "results.svg").write_text(plot.svg(results))


def markdown(results: Results) -> str:
    paced_first = sorted(results.series.items(), key=lambda item: "paced" not in item[0])
    sections = [
        "# Benchmark",
        "\n".join(f"- {name}: {fact}" for name, fact in results.about.items()),
        _ratios(results),
        "Figures are medians, with the lowest and the highest sample in brackets. A server is "
        "measured again only where that could change a ratio above. A gap is the time between two "
        f"pieces of a reply's text. {plot.CAVEAT}",
        *(_figures(name, everyone) for name, everyone in paced_first if everyone),
    ]
    return "\n\n".join(sections) + "\n"


def _ratios(results: Results) -> str:
    rows = []
    for verdict in verdicts(results):
        target, score = verdict.target, verdict.score
        ours = "" if verdict.ours is None else f"{number(verdict.ours)} {target.unit}"
        shown = "Not measured" if score is None else f"**{target.show(score)}**"
        limit = target.show(target.limit) if target.limit else ""
        holds = "Yes" if limit and score is not None else ""
        holds = f"No: {', '.join(verdict.faults)}" if verdict.faults else holds
        rows.append([target.title, ours, verdict.against, shown, limit, holds])
    return table("Ratios", ["Measure", "Ours", "Against", "Result", "Limit", "Holds"], rows)


def _figures(name: str, everyone: dict[str, Series]) -> str:
    measure, rows = MEASURES[name], []
    for server, series in everyone.items():
        cells = [number(series.median(figure)) for figure in measure.columns]
        if len(values := series.values(next(iter(measure.columns)))) > 1:
            cells[0] += f" ({number(min(values))} to {number(max(values))})"
        problems = [f"{count} times {kind}" for kind, count in series.error_kinds.most_common(3)]
        problems += [f"**Failed.** {reason}" for reason in dict.fromkeys(series.failures)]
        rows.append([SERVERS[server].label, *cells, "; ".join(problems) or str(series.errors)])
    return table(measure.title, ["Server", *measure.columns.values(), "Errors"], rows)


def table(title: str, heads: list[str], rows: Iterable[list[str]]) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(' '.join(cell.replace('|', '/').split()) for cell in cells)} |"

    return "\n".join([f"## {title}", "", line(heads), "|---" * len(heads) + "|", *map(line, rows)])
