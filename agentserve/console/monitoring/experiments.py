"""The pages of live experiments: their list, and how the variants of one are doing."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.urls import URLPattern, re_path
from django.utils import timezone

from agentserve.catalog import catalog
from agentserve.console import display
from agentserve.console.pages import View, render_page, require
from agentserve.loader.folder import SLUG
from agentserve.sdk.validation.names import NAME
from channels_app.models import Delivery
from evals.experiments import results, variant_totals
from evals.experiments.results import Figure, Kind, Measure
from evals.experiments.turn_totals import CHANNEL
from evals.statistics import Interval

PERMISSION = "experiments.view_experiment"

_SPANS = {"all": ("All", 0), "30d": ("30 days", 30), "7d": ("7 days", 7), "24h": ("24 hours", 1)}
_TONES = {"better": "good", "worse": "bad", "higher": "busy", "lower": "busy"}
_MINUS = "\N{MINUS SIGN}"


def patterns(admin_view: Callable[[View], View]) -> list[URLPattern]:
    one = rf"^experiments/(?P<slug>{SLUG.pattern})/(?P<name>{NAME.pattern})/\Z"
    return [
        re_path(r"^experiments/\Z", admin_view(listing), name="experiments"),
        re_path(one, admin_view(page), name="experiment"),
    ]


def listing(request: HttpRequest) -> HttpResponse:
    require(request, PERMISSION)
    declared = {
        (slug, name): experiment
        for slug, project in catalog.projects().items()
        for name, experiment in project.experiments.items()
    }
    counts = variant_totals.enrolled()
    rows = [
        {"key": key, "declared": declared.get(key), "sessions": counts.get(key, 0)}
        for key in sorted({*declared, *counts}, key=lambda key: (key not in declared, key))
    ]
    return render_page(request, "experiments/experiments", "Experiments", rows=rows)


def page(request: HttpRequest, slug: str, name: str) -> HttpResponse:
    require(request, PERMISSION)
    project = catalog.projects().get(slug)
    experiment = project.experiments.get(name) if project else None
    if not (experiment or variant_totals.has_results(slug, name)):
        raise Http404
    chosen = request.GET.get("range", "")
    chosen = chosen if chosen in _SPANS else "all"
    days = _SPANS[chosen][1]
    since = timezone.now() - timedelta(days=days) if days else None
    compared = results.compare(variant_totals.totals_by_variant(slug, name, since), experiment)
    declared = experiment.describe() if experiment else {}
    variants = {each["name"]: each for each in declared.get("variants", ())}
    arms = compared.arms.values()
    several = declared.get("by") == "caller" or any(arm.units != arm.sessions for arm in arms)
    samples = Delivery.objects.filter(agent=slug, channel=CHANNEL, summary__startswith=f"{name}: ")
    return render_page(
        request,
        "experiments/experiment",
        f"Experiment {name}",
        slug=slug,
        experiment=name,
        declared=declared,
        unit=("conversation" if declared.get("by") == "session" else "caller") if several else "",
        spans=_SPANS,
        chosen=chosen,
        results=compared,
        arms=[(each, arm, variants.get(each)) for each, arm in compared.arms.items()],
        measures=[(measure, _rows(measure)) for measure in compared.measures],
        failed=samples.filter(status=Delivery.Status.FAILED).count(),
        channel=CHANNEL,
    )


def _rows(measure: Measure) -> list[dict[str, Any]]:
    ends = [end for each in measure.figures if each.interval for end in _ends(each.interval)]
    return [_row(each, measure.kind, ends) for each in measure.figures]


def _row(figure: Figure, kind: Kind, ends: list[float]) -> dict[str, Any]:
    row: dict[str, Any] = {"figure": figure, "tone": _TONES.get(figure.verdict, "plain")}
    if figure.interval:
        least, width = min(ends), max(ends) - min(ends)
        # Text, because a template would write a number with the locale's decimal mark.
        places = ((end - least) / width if width else 0.5 for end in _ends(figure.interval))
        row["bar"] = [f"{3 + 94 * place:.1f}%" for place in places]
        row["value"] = _words(figure.interval, lambda value: _amount(value, kind))
    if figure.difference:
        row["change"] = _words(figure.difference, lambda value: _change(value, kind))
    return row


def _ends(interval: Interval) -> tuple[float, float, float]:
    low, middle, high = interval.low, interval.estimate, interval.high
    return middle if low is None else low, middle, middle if high is None else high


def _words(interval: Interval, write: Callable[[float], str]) -> tuple[str, str]:
    low, middle, high = map(write, _ends(interval))
    return middle, "" if interval.low is None else f"{low} to {high}"


def _change(value: float, kind: Kind) -> str:
    text = _amount(value, kind).replace("%", " pt")
    if not text.strip(f"{_MINUS}$0. ptms"):  # It was rounded to nothing, which has no sign.
        return text.removeprefix(_MINUS)
    return f"+{text}" if value > 0 else text


def _amount(value: float, kind: Kind) -> str:
    if value < 0:
        return _MINUS + _amount(-value, kind)
    if kind == "rate":
        return f"{value:.1%}"
    if kind == "time" and not 1000 <= value < 60_000:
        return display.duration(value)
    if kind == "time":
        return f"{value / 1000:.2f} s"
    # Three digits, since the interval round the cost of a turn can be a thousandth of a cent.
    places = max(2 - int(f"{value:e}".partition("e")[2]), 0) if value else 0
    return f"${value:,.{max(places, 2)}f}" if kind == "cost" else f"{value:,.{places}f}"
