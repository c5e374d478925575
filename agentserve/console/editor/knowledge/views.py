"""A draft's documents can be changed. With `live`, a page shows those that callers get."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.template.loader import render_to_string
from django.urls import reverse
from django.views.decorators.http import require_POST

from agentserve.config import get_config
from agentserve.console.editor.frame import open_draft, show_tab
from agentserve.console.editor.knowledge import listing, uploads
from agentserve.console.editor.knowledge.settings_form import SettingsForm
from agentserve.console.hosting.agents import find_agent
from agentserve.console.hosting.base import VIEW
from agentserve.console.pages import principal, render_from, require
from agentserve.deployments.drafts.files import change_files
from agentserve.harness.tools.knowledge import MAX_QUERY_CHARS, USUAL_PASSAGES
from agentserve.knowledge import drafts
from agentserve.knowledge.corpus import Corpus
from agentserve.knowledge.indexing.job import ensure_indexed
from agentserve.knowledge.search import search
from agentserve.loader.declarations.knowledge import FOLDER, SETTINGS
from agentserve.masking.maskers import mask
from agentserve.text.sanitize import clean
from agentserve.tool_errors import ToolError
from agentserve.web.errors import Refusal
from agentserve.web.pool import in_pool
from agentserve.web.pooled_handler import Later

_TAB = "editor_knowledge"
_MOST_PROBLEMS = 5
# What a multipart body takes beside its files.
_FORM_BYTES = 2**16


def page(request: HttpRequest, slug: str, live: str = "") -> HttpResponse:
    return _page(request, slug, live)


def status(request: HttpRequest, slug: str, live: str = "") -> HttpResponse:
    context = listing.documents(request, _corpus(request, slug, live)) | _place(slug, live)
    return HttpResponse(render_to_string("editor/knowledge/documents.html", context, request))


def document(request: HttpRequest, slug: str, key: str, live: str = "") -> HttpResponse:
    context = listing.passages(request, _corpus(request, slug, live), key)
    return _show(request, slug, live, "knowledge/document", **context)


def try_search(request: HttpRequest, slug: str, live: str = "") -> HttpResponse:
    corpus = _corpus(request, slug, live)
    query = clean(request.GET.get("query", ""))[:MAX_QUERY_CHARS]

    async def answer() -> HttpResponse:
        try:
            if corpus is None:
                raise ToolError("There are no documents to search.")
            found = await search(corpus, query, USUAL_PASSAGES, wait_seconds=5)
            shown = found if isinstance(found, dict) else {"passages": found}
        except ToolError as error:
            shown = {"note": str(error), "failed": True}
        html = await in_pool(render_to_string, "editor/knowledge/results.html", mask(shown))
        return HttpResponse(html, headers={"Cache-Control": "no-store"})

    return Later(answer)


@require_POST
def retry(request: HttpRequest, slug: str, live: str = "") -> HttpResponse:
    if corpus := _corpus(request, slug, live):
        ensure_indexed(corpus, retry=True)
    return redirect(_place(slug, live)["base"])


@require_POST
def upload(request: HttpRequest, slug: str) -> HttpResponse:
    open_draft(request, slug)
    outcome = uploads.store(slug, principal(request), request.FILES.getlist("documents"))
    if outcome.stored:
        messages.success(request, f"Added {outcome.stored:,} document{pluralize(outcome.stored)}.")
    elif not outcome.problems:
        messages.error(request, "Choose the files to upload.")
    for problem in outcome.problems[:_MOST_PROBLEMS]:
        messages.error(request, problem)
    if more := len(outcome.problems[_MOST_PROBLEMS:]):
        messages.error(request, f"{more:,} more could not be added either.")
    return redirect(f"admin:{_TAB}", slug)


@require_POST
def delete(request: HttpRequest, slug: str) -> HttpResponse:
    draft, source = open_draft(request, slug), request.POST.get("source", "")
    if FOLDER + source in draft.files:
        change_files(slug, principal(request), remove=[FOLDER + source])
        messages.success(request, f"Deleted {source}. No search finds it any more.")
    return redirect(f"admin:{_TAB}", slug)


@require_POST
def save_settings(request: HttpRequest, slug: str) -> HttpResponse:
    open_draft(request, slug)
    if (form := SettingsForm(request.POST)).is_valid():
        put, seen = {SETTINGS: form.text().encode()}, {SETTINGS: request.POST.get("seen", "")}
        try:
            change_files(slug, principal(request), put=put, seen=seen)
        except Refusal as refusal:
            form.add_error(None, f"{refusal} Save again to replace their settings.")
        else:
            messages.success(request, "Saved the search settings.")
            return redirect(f"admin:{_TAB}", slug)
    return _page(request, slug, "", form)


def _page(
    request: HttpRequest, slug: str, live: str, form: SettingsForm | None = None
) -> HttpResponse:
    context = listing.documents(request, _corpus(request, slug, live))
    if not live:
        draft = open_draft(request, slug)
        initial = SettingsForm.initial_from(drafts.written_settings(draft))
        context |= {
            "form": form or SettingsForm(initial=initial),
            "seen": draft.files.get(SETTINGS, ""),
            "most_bytes": get_config().max_body_bytes - _FORM_BYTES,
        }
    return _show(request, slug, live, "knowledge/page", status=400 if form else 200, **context)


def _corpus(request: HttpRequest, slug: str, live: str) -> Corpus | None:
    """This also checks the permission."""
    if not live:
        return drafts.corpus_of(open_draft(request, slug))
    require(request, VIEW)
    project = find_agent(request, slug).project
    return Corpus.of_project(project) if project and project.knowledge else None


def _place(slug: str, live: str) -> dict[str, Any]:
    route, parts = ("agent_knowledge", [slug, live]) if live else (_TAB, [slug])
    return {"live": live, "base": reverse(f"admin:{route}", args=parts)}


def _show(
    request: HttpRequest, slug: str, live: str, template: str, **context: Any
) -> HttpResponse:
    context |= _place(slug, live)
    if not live:
        return show_tab(request, slug, _TAB, template, frame="editor/page.html", **context)
    context |= {"agent": find_agent(request, slug), "frame": "editor/knowledge/live.html"}
    return render_from("editor", request, template, f"Knowledge of {slug}", **context)
