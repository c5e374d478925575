"""One inbox for the pending approvals of every agent that a person may see."""

from datetime import timedelta

from django import forms
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone

from agentserve.access.callers import Caller
from agentserve.console.approvals.caller_card import outcome_of, pending, progress_of, shown_cards
from agentserve.console.approvals.card_page import DELETED, as_html
from agentserve.console.pages import caller_of, render_page, require
from agentserve.web.errors import Refusal
from channels_app.approval_text import one_line
from sessions.approvals import rules
from sessions.models import Approval

PERMISSION = "agent_sessions.decide_approval"

_AT_ONCE = 50
_LARGEST_ID = 2**63 - 1
_AGES = {
    "10m": ("Over 10 minutes", timedelta(minutes=10)),
    "1h": ("Over an hour", timedelta(hours=1)),
    "1d": ("Over a day", timedelta(days=1)),
    "3d": ("Over 3 days", timedelta(days=3)),
}


def count(request: HttpRequest) -> int:
    return _waiting(caller_of(request)).count()


def page(request: HttpRequest) -> HttpResponse:
    require(request, PERMISSION)
    caller, matching = caller_of(request), _matching(request)
    cards = shown_cards(caller, matching[:_AT_ONCE])
    filters = _filters(request, caller)
    return render_page(
        request,
        "approvals/inbox",
        "Inbox",
        cards=cards,
        count=matching.count() if len(cards) == _AT_ONCE else len(cards),
        filters=filters,
        filtered=any(each["chosen"] for each in filters),
    )


def changes(request: HttpRequest) -> HttpResponse:
    """Given the cards that a page has open, say what became of each, and send those it lacks."""
    caller = caller_of(request)
    try:
        ids = forms.IntegerField(min_value=0, max_value=_LARGEST_ID)
        shown = {ids.clean(pk) for pk in request.GET.getlist("open")}
    except forms.ValidationError:
        raise Refusal("invalid_request", "open: Each value must be an approval's id.") from None
    # A card's own page follows that card alone, for whoever may see it.
    if not (alone := "alone" in request.GET):
        require(request, PERMISSION)
    visible = rules.visible_to(caller).select_related("session")
    known = visible.defer("input", "requested_input").in_bulk(shown)
    ended = {pk: outcome for pk, each in known.items() if (outcome := outcome_of(each))}
    ended |= dict.fromkeys(shown - known.keys(), DELETED)
    progress = {
        pk: {"revision": each.revision, "text": progress_of(each)}
        for pk, each in known.items()
        if each.approvers and pk not in ended
    }
    said = {
        each.approval.pk: {"at": each.last_said_at, "text": one_line(since[-1].text, 300)}
        for each in shown_cards(caller, (known[pk] for pk in known.keys() - ended.keys()))
        if (since := each.card.messages_since)
    }
    news = {"ended": ended, "progress": progress, "said": said}
    if alone:
        return JsonResponse(news)
    matching, room = _matching(request), max(_AT_ONCE - len(shown) + len(ended), 0)
    new = shown_cards(caller, matching.exclude(pk__in=shown)[:room])
    cards = [as_html(request, each) for each in new]
    return JsonResponse({**news, "cards": cards, "count": matching.count()})


def _waiting(caller: Caller) -> QuerySet[Approval]:
    """What a customer has yet to confirm is no work for staff."""
    return pending(caller).filter(Q(by=Approval.By.STAFF) | Q(requester=caller.principal))


def _matching(request: HttpRequest) -> QuerySet[Approval]:
    found, chosen = _waiting(caller_of(request)), request.GET
    if agent := chosen.get("agent"):
        found = found.filter(session__agent=agent)
    if tool := chosen.get("tool"):
        found = found.filter(tool_name=tool)
    if group := chosen.get("group"):
        found = found.filter(rules.for_groups([group]))
    if age := chosen.get("age"):
        if age not in _AGES:
            return found.none()
        found = found.filter(created_at__lte=timezone.now() - _AGES[age][1])
    return found


def _filters(request: HttpRequest, caller: Caller) -> list[dict[str, object]]:
    kinds = _waiting(caller).order_by().values_list("session__agent", "tool_name", "group_names")
    found = list(kinds.distinct())
    groups = [name for *_, names in found for name in names.split("\n") if name]
    offered = {
        "agent": {agent: agent for agent, _, _ in sorted(found)},
        "tool": {tool: tool for tool in sorted(tool for _, tool, _ in found)},
        "group": {name: name for name in sorted(groups)},
        "age": {key: label for key, (label, _) in _AGES.items()},
    }
    filters: list[dict[str, object]] = []
    for name, options in offered.items():
        # A choice stays on offer after its last request has been decided.
        if chosen := request.GET.get(name, ""):
            options.setdefault(chosen, chosen)
        filters.append({"name": name, "chosen": chosen, "options": list(options.items())})
    return filters
