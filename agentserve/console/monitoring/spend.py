"""The Spend page: the ledger by agent, model and user, and how much of each budget is used."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django import forms
from django.db.models import Count, F, QuerySet, Sum
from django.http import HttpRequest, HttpResponse

from agentserve.catalog import catalog
from agentserve.console import display, exports
from agentserve.console.pages import render_page, require
from agentserve.providers.local.sources import full_id
from sessions.limits import caps
from sessions.models import Spend

PERMISSION = "agent_sessions.view_turn"
WARN_AT_PERCENT = 80

_TOP_USERS = 50
_SUMS = {
    "calls": Count("*"),
    "tokens_in": Sum("input_tokens"),
    "tokens_out": Sum("output_tokens"),
    "known_usd": Sum("usd", default=0),
    "unpriced_calls": Count("*") - Count("usd"),
}


class PeriodForm(forms.Form):
    """Whole days of UTC, both ends included."""

    first = forms.DateField(label="From")
    last = forms.DateField(label="To")

    def clean(self) -> None:
        given = self.cleaned_data
        if len(given) == 2 and given["last"] < given["first"]:
            self.add_error("last", "The period ends before it begins.")

    def calls(self) -> QuerySet[Spend]:
        first = datetime.combine(self.cleaned_data["first"], time.min, UTC)
        last = datetime.combine(self.cleaned_data["last"], time.max, UTC)
        return Spend.objects.filter(at__range=(first, last))


@dataclass
class Total:
    calls: int = 0
    tokens: int = 0
    known_usd: float = 0
    unpriced_calls: int = 0

    def add(self, row: dict[str, Any]) -> None:
        self.calls += row["calls"]
        self.tokens += row["tokens_in"] + row["tokens_out"]
        self.known_usd += row["known_usd"]
        self.unpriced_calls += row["unpriced_calls"]

    @property
    def cost(self) -> str:
        return display.dollars(self.known_usd, self.unpriced_calls)


def page(request: HttpRequest) -> HttpResponse:
    require(request, PERMISSION)
    presets = _presets(datetime.now(UTC).date())
    first, last = presets["This month"]
    form = PeriodForm({"first": str(first), "last": str(last)} | request.GET.dict())
    if not form.is_valid():
        return render_page(request, "spend", "Spend", status=400, form=form, presets=presets)
    calls, chosen = form.calls(), (form.cleaned_data["first"], form.cleaned_data["last"])
    if request.GET.get("format") == "csv":
        return _csv(calls, "spend-{}-to-{}".format(*chosen))
    overall, agents, models = (
        Total(),
        defaultdict[str, Total](Total),
        defaultdict[str, Total](Total),
    )
    for row in calls.values("agent", "model").annotate(**_SUMS):
        for total in (
            overall,
            agents[row["agent"]],
            models[full_id(row["model"]) or "Not recorded"],
        ):
            total.add(dict(row))
    return render_page(
        request,
        "spend",
        "Spend",
        form=form,
        presets=presets,
        chosen=chosen,
        budgets=monthly_budgets(),
        overall=overall,
        tables={"Agent": _costliest_first(agents), "Model": _costliest_first(models)},
        users=_top_users(calls),
        most_users=_TOP_USERS,
    )


def monthly_budgets() -> list[dict[str, Any]]:
    projects = sorted(catalog.projects().items())
    monthly = [cap for slug, each in projects for cap in caps.caps_for(slug, each.agent.limits)]
    return [_budget(caps.usage(cap)) for cap in monthly]


def _budget(usage: caps.Usage) -> dict[str, Any]:
    percent = int(round(100 * usage.spent / usage.cap.usd, 6))
    return {
        "agent": usage.cap.agent,
        "spent": display.dollars(usage.spent),
        "limit": display.dollars(usage.cap.usd),
        "percent": percent,
        "tone": "bad" if usage.left <= 0 else "wait" if percent >= WARN_AT_PERCENT else "",
    }


def _presets(today: date) -> dict[str, tuple[date, date]]:
    end_of_last_month = today.replace(day=1) - timedelta(days=1)
    return {
        "Today": (today, today),
        "7 days": (today - timedelta(days=6), today),
        "This month": (today.replace(day=1), today),
        "Last month": (end_of_last_month.replace(day=1), end_of_last_month),
    }


def _costliest_first(totals: dict[str, Total]) -> list[tuple[str, Total]]:
    return sorted(totals.items(), key=lambda item: (-item[1].known_usd, item[0]))


def _top_users(calls: QuerySet[Spend]) -> list[dict[str, Any]]:
    """This reads only the columns of the index `spend_by_sender`."""
    sums = calls.values_list("sender", "top_agent").annotate(
        known_usd=Sum("usd", default=0), calls=Count("*"), priced=Count("usd")
    )
    return [
        {
            "sender": display.cell(sender),
            "is_erased": not sender,
            "agent": agent,
            "calls": count,
            "cost": display.dollars(usd, count - priced),
        }
        for sender, agent, usd, count, priced in sums.order_by("-known_usd", "-calls")[:_TOP_USERS]
    ]


def _csv(calls: QuerySet[Spend], name: str) -> HttpResponse:
    groups = ("agent", "called_through", "user", "model")
    rows = calls.annotate(user=F("sender"), called_through=F("top_agent")).values(*groups)
    return exports.rows_as_csv(rows.annotate(**_SUMS).order_by(*groups), [*groups, *_SUMS], name)
