"""The editor's first tab: the agent's instructions, model, tools and limits."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from agentserve.connections.export import attached_to
from agentserve.console.editor.frame import open_draft, show_tab
from agentserve.console.hosting.base import add_refusal
from agentserve.console.hosting.forms.source_forms import DescriptionForm
from agentserve.console.pages import principal
from agentserve.deployments.drafts import publishing
from agentserve.web.errors import Refusal


def page(request: HttpRequest, slug: str) -> HttpResponse:
    draft = open_draft(request, slug)
    form = DescriptionForm(request.POST or None, DescriptionForm.as_typed(draft.form))
    status = 400 if form.errors else 200
    if form.is_valid():
        try:
            publishing.save_fields(slug, principal(request), form.described, draft.form)
        except Refusal as refusal:
            add_refusal(form, refusal)
            status = refusal.status
        else:
            if "then_publish" in request.POST:
                return redirect("admin:editor_publish", slug)
            messages.success(request, "Saved the draft.")
            return redirect("admin:editor", slug)
    attached = attached_to(slug)
    return show_tab(request, slug, "editor", "settings", status, form=form, attached=attached)
