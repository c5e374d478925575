"""One inbox for every agent's pending approvals."""

import json
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.views.decorators.http import require_POST

from agentserve.access.authentication import staff_caller
from agentserve.catalog import catalog
from agentserve.console import display
from agentserve.console.pages import render_page, require
from agentserve.web.errors import Refusal
from sessions.actions.decide import decide as decide_call
from sessions.models import Approval

PERMISSION = "agent_sessions.decide_approval"

_AT_ONCE = 50
_LARGEST_ID = 2**63 - 1
_DELETED = "Its session was deleted."


class DecisionForm(forms.Form):
    decision = forms.ChoiceField(choices=[("approve", "Approve"), ("deny", "Deny")])
    reason = forms.CharField(required=False, max_length=10_000)


def pending() -> QuerySet[Approval]:
    waiting = Approval.objects.filter(kind=Approval.Kind.APPROVAL, decision="")
    return waiting.filter(expires_at__gt=timezone.now())


def card(approval: Approval) -> dict[str, Any]:
    project = catalog.projects().get(approval.session.agent)
    project = project and project.descend(approval.session.subagent)
    tool = project.tools.get(approval.tool_name) if project else None
    return {
        "approval": approval,
        "description": tool.description if tool else "",
        "input": display.fields(json.loads(approval.input)),
    }


def page(request: HttpRequest) -> HttpResponse:
    require(request, PERMISSION)
    cards = [card(approval) for approval in _oldest()]
    return render_page(request, "approvals/inbox", "Inbox", cards=cards, count=pending().count())


def changes(request: HttpRequest) -> HttpResponse:
    """Given the cards that a page has open, say how each has ended, and send those it lacks."""
    require(request, PERMISSION)
    try:
        ids = forms.IntegerField(min_value=0, max_value=_LARGEST_ID)
        shown = {ids.clean(pk) for pk in request.GET.getlist("open")}
    except forms.ValidationError:
        raise Refusal("invalid_request", "open: Each value must be an approval's id.") from None
    known = Approval.objects.filter(kind=Approval.Kind.APPROVAL).defer("input").in_bulk(shown)
    ended = {pk: outcome for pk in shown if (outcome := _outcome(known.get(pk)))}
    cards = [
        render_to_string("console/approvals/inbox_card.html", card(approval), request)
        for approval in _oldest(but=shown, limit=_AT_ONCE - len(shown) + len(ended))
    ]
    return JsonResponse({"ended": ended, "cards": cards, "count": pending().count()})


@require_POST
def decide(request: HttpRequest, pk: int) -> HttpResponse:
    require(request, PERMISSION)
    form = DecisionForm(request.POST)
    if not form.is_valid():
        problems = [f"{field}: {errors[0]}" for field, errors in form.errors.items()]
        raise Refusal("invalid_request", " ".join(problems))
    approvals = Approval.objects.select_related("session")
    approval = approvals.filter(pk=pk, kind=Approval.Kind.APPROVAL).first()
    if approval is None:
        raise Refusal("not_found", _DELETED)
    decision, reason = form.cleaned_data["decision"], form.cleaned_data["reason"]
    decide_call(staff_caller(request.user), approval.session, approval.call_id, decision, reason)
    return JsonResponse({"ok": True, "outcome": f"You {display.DECISIONS[decision]} this call."})


def _oldest(but: set[int] | None = None, limit: int = _AT_ONCE) -> QuerySet[Approval]:
    approvals = pending().exclude(pk__in=but or ()).select_related("session")
    return approvals.order_by("id")[: max(limit, 0)]


def _outcome(approval: Approval | None) -> str:
    if approval is None:
        return _DELETED
    if not approval.decision:
        return ""
    return f"{display.decision(approval.decision, approval.decided_by)}."
