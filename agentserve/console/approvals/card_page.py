"""One request's page, to which notifications link. Only a POST decides."""

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.template.loader import render_to_string
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_safe

from agentserve.access.callers import Caller
from agentserve.console import display
from agentserve.console.approvals.caller_card import ShownCard, behind_link
from agentserve.console.pages import caller_of, render_page
from agentserve.web.errors import Refusal
from sessions.actions.decide import decide
from sessions.api.downloads import download
from sessions.approvals import rules
from sessions.approvals.card import Card
from sessions.models import Approval, StoredFile

DELETED = "Its session was deleted."

_EDIT = "input."
_NOT_YOURS = (
    "You may not see this request. It takes the right to approve, and membership of one of the "
    "request's groups if it names any. Ask an administrator, or sign in with another account."
)


class DecisionForm(forms.Form):
    decision = forms.ChoiceField(choices=[("approve", "Approve"), ("deny", "Deny")])
    reason = forms.CharField(required=False, max_length=10_000)
    revision = forms.IntegerField(required=False, min_value=0)


@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest, pk: int) -> HttpResponse:
    caller = caller_of(request)
    approvals = Approval.objects.select_related("session")
    approval = approvals.filter(pk=pk, kind=Approval.Kind.APPROVAL).first()
    if request.method == "POST":
        return _submit(request, caller, approval)
    if approval is None:
        raise Http404
    if not rules.visible_to(caller).filter(pk=pk).exists():
        return render_page(request, "notice", "Not allowed", status=403, text=_NOT_YOURS)
    shown = ShownCard(Card(approval), caller)
    if "part" in request.GET:
        return JsonResponse({"card": as_html(request, shown)})
    return render_page(request, "approvals/card_page", "Approval", shown=shown)


@require_safe
def attachment(request: HttpRequest, pk: int, file_id: str) -> HttpResponseBase:
    """A file of one of the card's messages. An approver may have no right to the session."""
    approval = get_object_or_404(rules.visible_to(caller_of(request)), pk=pk)
    if not any(file.id == file_id for each in Card(approval).messages for file in each.files):
        raise Http404
    return download(get_object_or_404(StoredFile, pk=file_id))


@require_safe
def of_session(request: HttpRequest, session_id: str) -> HttpResponse:
    if found := behind_link(caller_of(request), session_id):
        return redirect("approval-card", found[0].pk)
    raise Http404


def without_playground(request: HttpRequest, slug: str) -> HttpResponse:
    """`ctx.session.url` still leads an approver to the card when the playground is off."""
    session_id = request.GET.get("sessionId", "")
    if not (session_id.isascii() and session_id.isidentifier()):
        raise Http404
    return HttpResponseRedirect(reverse("admin:session_approval", args=[session_id]))


def as_html(request: HttpRequest, shown: ShownCard) -> str:
    return render_to_string("console/approvals/card.html", {"shown": shown}, request)


def _submit(request: HttpRequest, caller: Caller, approval: Approval | None) -> HttpResponse:
    if approval is None:
        raise Refusal("not_found", DELETED)
    # The page's script asks for JSON. A browser that has not run it gets the card again.
    if "text/html" in request.headers.get("Accept", ""):
        try:
            messages.success(request, _outcome(_decide(request, caller, approval)))
        except Refusal as refusal:
            messages.error(request, f"Nothing was decided. {refusal}")
        return redirect("approval-card", approval.pk)
    after = _decide(request, caller, approval)
    answer = {"ok": True, "outcome": _outcome(after)}
    if not after.decision or after.revision != approval.revision:
        answer["card"] = as_html(request, ShownCard(Card(after), caller))
    return JsonResponse(answer)


def _decide(request: HttpRequest, caller: Caller, approval: Approval) -> Approval:
    # This comes first, because a fault in the form would tell an outsider about its fields.
    if refusal := rules.refusal_for(caller, approval):
        raise refusal
    form = DecisionForm(request.POST)
    if not form.is_valid():
        problems = [f"{field}: {errors[0]}" for field, errors in form.errors.items()]
        raise Refusal("invalid_request", " ".join(problems))
    given, edits = form.cleaned_data, None
    if given["decision"] == "approve":
        posted = request.POST.dict().items()
        typed = {name.removeprefix(_EDIT): text for name, text in posted if name.startswith(_EDIT)}
        edits = ShownCard(Card(approval), caller).edits(typed)
    return decide(
        caller,
        approval.session,
        approval.call_id,
        given["decision"],
        given["reason"],
        input=edits,
        revision=given["revision"] or 0,
    )


def _outcome(approval: Approval) -> str:
    if approval.decision:
        return f"You {display.DECISIONS[approval.decision]} this call."
    return "Your approval is recorded."
