"""Judges whether each figure stayed flat.

The samples after the settling time are cut into fifths, and the last fifth is compared with the
first. Each is represented by its lower quartile: other work on the machine raises a figure for a
while, but only a leak or a slowdown raises its floor.
"""

from collections import Counter
from dataclasses import dataclass

from benchmarks.compare.load import percentile
from benchmarks.compare.model import Json
from benchmarks.compare.report import table
from benchmarks.compare.results import number

_PARTS = 5


@dataclass(frozen=True)
class Rule:
    title: str
    figure: str
    # It may rise by this share of itself, plus this amount.
    share: float = 0
    amount: float = 0

    def __str__(self) -> str:
        parts = [f"{self.share:.0%}"] if self.share else []
        return " + ".join(parts + ([f"{self.amount:g}"] if self.amount else []))


RULES = (
    Rule("Memory of the process tree, RSS MB", "rss_mb", share=0.05),
    Rule("Threads", "threads", amount=1),
    Rule("Open files", "open_files", share=0.1),
    Rule("Database connections", "connections", amount=1),
    Rule("Median first text, ms", "first_text_ms", share=0.2),
    Rule("p95 turn time, ms", "turn_p95_ms", share=0.05),
    Rule("CPU a turn, ms", "cpu_ms", share=0.2),
)
# These explain a result, and decide nothing.
_BACKGROUND = {
    "Turns a second": "turns_per_s",
    "Cores busy with other work": "other_cores",
    "Load average": "load_average",
}


@dataclass(frozen=True)
class Judgement:
    faults: list[str]
    text: str


def judge(samples: list[Json], settling_minutes: float) -> Judgement:
    settled = [sample for sample in samples if sample["minute"] > settling_minutes]
    settled = [sample for sample in settled if "rss_mb" in sample]  # The load was still held.
    errors = sum((Counter(sample["errors"]) for sample in samples), Counter[str]())
    done = sum((Counter(sample["done"]) for sample in samples), Counter[str]())
    faults = [f"{times} times {kind}" for kind, times in errors.most_common()]
    rows = []
    for rule in RULES:
        first, last = _ends(settled, rule.figure)
        if first is None or last is None:
            faults.append(f"{rule.title} has too few samples")
            continue
        flat = last <= first * (1 + rule.share) + rule.amount
        faults += [] if flat else [f"{rule.title} grew"]
        highest = max(sample.get(rule.figure, 0) for sample in settled)
        figures = map(number, (first, last, highest))
        rows.append([rule.title, *figures, str(rule), "Yes" if flat else "No"])
    for title, figure in _BACKGROUND.items():
        rows.append([title, *map(number, _ends(settled, figure)), "", "", ""])
    heads = ["Figure", "First fifth", "Last fifth", "Highest", "May rise by", "Flat"]
    kinds = ", ".join(f"{times:,} {kind.replace('_', ' ')}" for kind, times in done.most_common())
    paragraphs = [
        table(f"Lower quartiles after minute {settling_minutes:g}", heads, rows),
        f"{done.total():,} turns were done ({kinds}), and {errors.total():,} failed.",
        f"Failed: {'; '.join(faults)}." if faults else "Passed.",
    ]
    return Judgement(faults, "\n\n".join(paragraphs) + "\n")


def _ends(samples: list[Json], figure: str) -> list[float | None]:
    size = len(samples) // _PARTS
    ends = (samples[:size], samples[len(samples) - size :])
    values = ([sample[figure] for sample in end if figure in sample] for end in ends)
    return [percentile(found, 0.25) if found else None for found in values]
