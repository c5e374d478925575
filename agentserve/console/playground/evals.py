"""The Evals tab: the cases and stored runs, one run's attempts, or two runs side by side."""

from typing import Any

from agentserve.console.conditional_get import fingerprint
from agentserve.console.playground.request import PlaygroundRequest
from evals import statistics
from evals.models import Run
from evals.results import CaseResult
from evals.runs import cases, comparison_text, records
from evals.runs.comparison import Change
from evals.runs.schemas import MOST_REPEATS, RunSummary
from sessions.models import Session

_PAGE = 30
_MOST_ATTEMPTS = 20
_MOST_BARS = 30
_TONES = {"better": "completed", "fixed": "completed", "worse": "failed", "broke": "failed"}


def tab(playground: PlaygroundRequest) -> dict[str, Any]:
    context = live_context(playground)
    if context["part"] != "runs" or not playground.mount.project:
        return context
    found = cases.cases_of(playground.mount)
    tags = sorted({tag for case in found.cases for tag in case.tags})
    return context | {"listed": found, "tags": tags, "most_repeats": MOST_REPEATS}


def live_context(playground: PlaygroundRequest) -> dict[str, Any]:
    """The part that a page asks for again while a run is open. `version` changes when it does."""
    playground.caller.require("view_evals")
    address = playground.address
    if address.before or address.after:
        context = _comparison(playground)
    else:
        context = _run(playground) if address.run else _runs(playground)
    runs: list[RunSummary] = context["runs"]
    displayed = [(run.id, run.status, run.planned, run.attempts) for run in runs]
    return context | {
        "version": fingerprint(displayed),
        "busy": any(run.status in Run.OPEN for run in runs),
    }


def _runs(playground: PlaygroundRequest) -> dict[str, Any]:
    page, older = records.page_of(playground.mount.slug, playground.address.older, _PAGE)
    runs = records.summarise(page, playground.origin)
    judged = [run for run in runs if run.status in ("passed", "failed") and run.attempts]
    after, before = [*(run.id for run in judged), "", ""][:2]
    context = {"part": "runs", "runs": runs, "older": older, "before": before, "after": after}
    return context | ({"charts": _trends(judged[::-1])} if before else {})


def _trends(runs: list[RunSummary]) -> dict[str, Any]:
    def chart(values: list[float | None]) -> dict[str, Any]:
        labels = [run.name or run.id[-6:] for run in runs]
        return {"labels": labels, "series": [{"label": "Mean per attempt", "data": values}]}

    rates = chart([run.passes / run.attempts for run in runs])
    rates["series"][0]["label"] = "Pass rate"
    return {
        "rate": rates,
        "latency": chart([round(run.agent_ms / run.attempts) for run in runs]),
        "count": chart([round(run.tokens / run.attempts) for run in runs]),
        "cost": chart([run.cost_usd and run.cost_usd / run.attempts for run in runs]),
    }


def _run(playground: PlaygroundRequest) -> dict[str, Any]:
    run = records.find(playground.mount.slug, playground.address.run)
    [summary] = records.summarise([run], playground.origin)
    ended = {case.id: case for case in records.result_of(run).results}
    cases = [_case(each["id"], ended.get(each["id"])) for each in run.cases]
    named = [id for case in cases for each in case["attempts"] for id in each.session_ids]
    there = Session.objects.filter(agent=run.agent, id__in=named[:10_000])
    earlier = Run.objects.filter(agent=run.agent, id__lt=run.id, status__in=("passed", "failed"))
    return {
        "part": "run",
        "runs": [summary],
        "run": summary,
        "cases": cases,
        "sessions": set(there.values_list("id", flat=True)),
        "earlier": earlier.order_by("id").values_list("id", flat=True).last(),
    }


def _case(id: str, result: CaseResult | None) -> dict[str, Any]:
    if result is None:
        return {"id": id, "attempts": []}
    rate = statistics.rate(result.passes, len(result.attempts))
    return {
        "id": id,
        "result": result,
        "interval": f"{rate.low:.0%} to {rate.high:.0%}" if result.attempts[1:] else "",
        "attempts": sorted(result.attempts, key=lambda each: each.ok)[:_MOST_ATTEMPTS],
        "left_out": len(result.attempts[_MOST_ATTEMPTS:]),
    }


def _comparison(playground: PlaygroundRequest) -> dict[str, Any]:
    pair = playground.address.before or "previous", playground.address.after or "latest"
    found = records.compared(playground.mount.slug, *pair, playground.origin)
    whole = [found.overall] if found.overall and found.cases[1:] else []
    rows = [
        {
            "id": outcome.id,
            "passes": comparison_text.passes(outcome),
            "cells": comparison_text.cells(outcome),
            "verdict": comparison_text.VERDICTS[outcome.verdict],
            "tone": _TONES.get(outcome.verdict, ""),
            "metrics": [
                (name, comparison_text.change(each)) for name, each in outcome.metrics.items()
            ],
        }
        for outcome in (*found.cases, *whole)
    ]
    moved = sorted(found.cases, key=lambda case: case.verdict == "same")[:_MOST_BARS]
    changes: dict[str, list[Change | None]] = {
        "rate": [case.pass_rate for case in moved],
        "latency": [case.measures["durationMs"] for case in moved],
        "count": [case.measures["tokens"] for case in moved],
        "cost": [case.measures["costUsd"] for case in moved],
    }
    charts = {
        name: {
            "labels": [case.id for case in moved],
            "series": [
                {"label": "A", "data": [each and each.before for each in values]},
                {"label": "B", "data": [each and each.after for each in values]},
            ],
        }
        for name, values in changes.items()
    }
    return {
        "part": "comparison",
        "runs": [found.before, found.after],
        "comparison": found,
        "headline": comparison_text.headline(found),
        "legend": comparison_text.LEGEND,
        "columns": [label for label, _ in comparison_text.COLUMNS.values()],
        "rows": rows,
        "charts": charts if moved else None,
    }
