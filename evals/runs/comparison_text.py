"""Formats a comparison of two runs, for the command line and the playground."""

from collections.abc import Callable

from evals.runs.comparison import CaseOutcome, Change, Comparison

VERDICTS = {
    "better": "better",
    "worse": "worse",
    "fixed": "fixed (too few attempts to be sure)",
    "broke": "broke (too few attempts to be sure)",
    "noise": "within noise",
    "same": "same",
}
LEGEND = (
    "Figures are means per attempt. ~ marks a change within noise: its 95% interval holds zero, "
    "or there is only one attempt to go by."
)

_MOST_NAMED = 5


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _time(ms: float) -> str:
    return f"{ms:.0f} ms" if ms < 1000 else f"{ms / 1000:,.1f} s"


def _dollars(usd: float) -> str:
    return "$" + (f"{usd:.6f}".rstrip("0").rstrip(".") if usd < 1 else f"{usd:,.2f}")


COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "toolCalls": ("Tool calls", _number),
    "durationMs": ("Time", _time),
    "tokens": ("Tokens", _number),
    "costUsd": ("Cost", _dollars),
}


def passes(outcome: CaseOutcome) -> str:
    before, after = outcome.before, outcome.after
    return f"{before.passes}/{before.attempts} → {after.passes}/{after.attempts}"


def cells(outcome: CaseOutcome) -> list[str]:
    return [change(outcome.measures[name], spell) for name, (_, spell) in COLUMNS.items()]


def change(measure: Change | None, spell: Callable[[float], str] = _number) -> str:
    if measure is None:
        return "unknown"
    before, after = spell(measure.before), spell(measure.after)
    return before if before == after else f"{before} → {after}{' ~' * measure.within_noise}"


def headline(comparison: Comparison) -> str:
    overall, named = comparison.overall, comparison.regressions
    if overall is None:
        return "The runs have no case in common."
    if named:
        more = f" and {len(named) - _MOST_NAMED} more" if named[_MOST_NAMED:] else ""
        return f"Regression in {', '.join(named[:_MOST_NAMED])}{more}."
    if comparison.regressed:
        return "Regression: the overall pass rate fell, though no single case shows it."
    if overall.verdict == "better" or any(case.verdict == "better" for case in comparison.cases):
        return "No regression, and the gain in passes is more than noise."
    if all(case.verdict == "same" for case in comparison.cases):
        return "No regression: every case passes as often as before."
    return "No regression. The change in passes is within noise: more repeats would tell."
