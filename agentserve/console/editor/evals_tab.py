"""The editor's evals: conversations that are repeated to check a draft before it goes live."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST
from unfold import widgets

from agentserve.catalog import catalog
from agentserve.console.editor.frame import open_draft, show_tab
from agentserve.console.hosting.base import add_refusal
from agentserve.console.hosting.forms.fields import line
from agentserve.console.pages import caller_of, principal
from agentserve.deployments.drafts import contents, store
from agentserve.deployments.models import Draft, Generation
from agentserve.web.errors import Refusal
from evals.models import Run
from evals.runs import draft_cases, records
from evals.runs.gate import cause_of
from sessions.ownership import find_session


class EvalForm(forms.Form):
    name = line("Name", "Empty means the first message's words.", "refund-window", max_length=80)
    phrases = forms.CharField(
        label="The last reply must contain",
        help_text="One phrase on each line, in any letter case.",
        required=False,
        max_length=5000,
        widget=widgets.UnfoldAdminTextareaWidget({"rows": 2, "placeholder": "30 days"}),
    )
    rubric = line(
        "A model must agree that",
        "For what can be said in many ways.",
        "The reply does not promise a refund.",
        max_length=5000,
    )


def page(request: HttpRequest, slug: str) -> HttpResponse:
    draft = open_draft(request, slug)
    runs = Run.objects.filter(agent=slug)
    run = runs.order_by("id").last() if caller_of(request).can("view_evals") else None
    results = {case.id: case for case in records.result_of(run).results} if run else {}
    cases: list[dict[str, Any]] = []
    for name in draft_cases.names_in(draft):
        source = contents.read(draft.deployment_id, draft.files[draft_cases.path_of(name)])
        result = results.get(name)
        cause = cause_of(result) if result and result.attempts and not result.ok else ""
        cases.append({"name": name, "source": source.decode(), "result": result, "cause": cause})
    return show_tab(
        request,
        slug,
        "editor_evals",
        "evals",
        cases=cases,
        run=run,
        is_outdated=run and not _ran_on(run, draft),
        may_run=caller_of(request).can("run_evals"),
    )


def save(request: HttpRequest, slug: str) -> HttpResponse:
    open_draft(request, slug)
    caller, form = caller_of(request), EvalForm(request.POST or None)
    try:
        session = find_session(slug, request.GET.get("sessionId", ""), caller, "view_any")
    except Refusal:
        raise Http404 from None
    if form.is_valid():
        given = form.cleaned_data
        phrases = [text.strip() for text in given["phrases"].splitlines() if text.strip()]
        try:
            name = draft_cases.save(
                caller, catalog.get(slug), session, given["name"], phrases, given["rubric"]
            )
        except Refusal as refusal:
            add_refusal(form, refusal)
        else:
            messages.success(request, f"Saved the eval {name} in the draft.")
            return redirect("admin:editor_evals", slug)
    status = 400 if form.errors else 200
    return show_tab(request, slug, "editor_evals", "new_eval", status, form=form, session=session)


@require_POST
def remove(request: HttpRequest, slug: str) -> HttpResponse:
    draft_cases.remove(open_draft(request, slug), principal(request), request.POST.get("name", ""))
    return redirect("admin:editor_evals", slug)


def _ran_on(run: Run, draft: Draft) -> bool:
    if run.origin == Run.Origin.CLI:  # What was handed in ran on a folder somewhere else.
        return False
    built = Generation.objects.filter(deployment_id=draft.deployment_id)
    return store.matches(draft, built.filter(number=int(run.generation)).first())
