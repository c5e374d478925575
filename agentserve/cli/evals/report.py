"""Prints the result of an eval run, as text or JSON."""

import shlex
import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from statistics import fmean
from typing import Any
from urllib.parse import unquote

from agentserve.cli import terminal
from agentserve.cli.terminal import dollars, say, shorten
from agentserve.sdk.evals.verdicts import Check
from evals import statistics
from evals.results import Attempt, CaseResult, RunResult

_FAILURES_SHOWN = 3


def as_json(result: RunResult) -> dict[str, Any]:
    value = result.model_dump(mode="json")
    for case, plain in zip(result.results, value["results"], strict=True):
        plain["passRate"] = asdict(statistics.rate(case.passes, len(case.attempts)))
    return value


def print_result(result: RunResult, verbose: bool = False) -> None:
    width = max((len(case.id) for case in result.results), default=0)
    for case in result.results:
        rate = [_rate(case)] if result.repeat > 1 else []
        parts = ["PASS" if case.ok else "FAIL", case.id.ljust(width), *rate, _figures(case)]
        say("  ".join(parts))
        for line in details(case, result.repeat > 1, verbose):
            say(textwrap.indent(line, " " * 6))
    attempts = [attempt for case in result.results for attempt in case.attempts]
    costs = [attempt.cost_usd for attempt in attempts if attempt.cost_usd is not None]
    cost = dollars(sum(costs)) if len(costs) == len(attempts) else "at an unknown cost"
    how = {"model": cost, "record": cost, "replay": "replayed with no model"}[result.mode]
    ending = " The run was cancelled." * result.cancelled
    say(
        f"\n{result.passed} passed, {result.failed} failed "
        f"in {result.duration_ms / 1000:.1f} s, {how}.{ending}"
    )


def details(case: CaseResult, repeated: bool, verbose: bool = False) -> Iterator[str]:
    shown = [attempt for attempt in case.attempts if verbose or not attempt.ok]
    most = len(shown) if verbose else _FAILURES_SHOWN
    for attempt in shown[:most]:
        if repeated:
            yield f"attempt {attempt.number}: {'passed' if attempt.ok else 'failed'}"
        yield from (textwrap.indent(line, "  " * repeated) for line in _attempt(attempt, verbose))
    if len(shown) > most:
        yield f"{len(shown) - most} more attempts failed. --verbose shows them."


def _attempt(attempt: Attempt, verbose: bool) -> Iterator[str]:
    if attempt.error:
        yield _labelled("error", attempt.error)
    for check in attempt.checks:
        if verbose or not check.ok:
            yield from _check(check)
    if verbose:
        for call in attempt.tool_calls:
            given, output = (shorten(terminal.as_json(each)) for each in (call.input, call.output))
            yield _labelled("call", f"{call.tool_name} {given} -> {output}")
        yield _labelled("reply", attempt.reply)
    yield from (_labelled("log", line) for line in attempt.logs)
    if url := attempt.trace_url:
        yield _labelled("trace", url)
        if url.startswith("file://"):
            path = unquote(url.removeprefix("file://"))
            yield _labelled("read it", shlex.join(["agentserve", "trajectory", "--events", path]))


def _check(check: Check) -> Iterator[str]:
    where = f" at {check.place}" if check.place else ""
    name = check.name + " (model-judged)" * check.model_judged
    yield f"{name} {'passed' if check.ok else 'failed'}{where}"
    yield _labelled("  expected", check.expected)
    if check.model_judged or not check.ok:
        yield _labelled("  happened", check.actual)


def _labelled(label: str, text: str) -> str:
    """Later lines are indented, so that no text can pass for a verdict."""
    return f"{label}: " + text.replace("\n", "\n" + " " * (len(label) + 2))


def _rate(case: CaseResult) -> str:
    rate = statistics.rate(case.passes, tries := len(case.attempts))
    return f"{case.passes}/{tries} (95% interval {rate.low:.0%} to {rate.high:.0%})"


def _figures(case: CaseResult) -> str:
    """With several attempts, each figure is their mean."""
    attempts = case.attempts
    calls = round(fmean(len(attempt.tool_calls) for attempt in attempts), 1)
    tokens = fmean(each.usage.input_tokens + each.usage.output_tokens for each in attempts)
    names = dict.fromkeys(name for attempt in attempts for name in attempt.metrics)
    means = {n: fmean(a.metrics[n] for a in attempts if n in a.metrics) for n in names}
    judged = any(check.model_judged for attempt in attempts for check in attempt.checks)
    figures = [
        f"{fmean(attempt.duration_ms for attempt in attempts) / 1000:.1f} s",
        f"{calls:g} tool call{'s' * (calls != 1)}",
        f"{tokens:,.0f} tokens",
        *(f"{name} {mean:g}" for name, mean in means.items()),
        *["model-judged"] * judged,
    ]
    return ", ".join(figures)
