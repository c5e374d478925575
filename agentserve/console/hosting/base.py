"""What the hosting pages share: their permissions, their frame and their way to refuse."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from agentserve.web.errors import Refusal

VIEW = "deployments.view_deployment"
DEPLOY = "deployments.deploy"
VIEW_SECRETS = "deployments.view_secret"
CHANGE_SECRETS = "deployments.change_secret"


def show(
    request: HttpRequest, name: str, title: str, /, *, status: int = 200, **context: Any
) -> HttpResponse:
    context = admin.site.each_context(request) | {"title": title} | context
    return render(request, f"hosting/{name}.html", context, status=status)


def add_refusal(form: forms.Form, refusal: Refusal) -> None:
    """A refusal that starts with a field's name belongs under that field."""
    field, _, reason = str(refusal).partition(": ")
    if field in form.fields:
        form.add_error(field, sentence(reason))
    else:
        form.add_error(None, str(refusal))


def sentence(reason: str) -> str:
    return f"{reason[:1].upper()}{reason[1:].removesuffix('.')}."
