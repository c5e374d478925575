"""What the hosting pages share: their permissions, their frame and their way to refuse."""

from functools import partial

from django import forms
from django.http import HttpRequest

from agentserve.console.pages import render_from
from agentserve.deployments.change_steps import ConfinementChoice
from agentserve.web.errors import Refusal

VIEW = "deployments.view_deployment"
DEPLOY = "deployments.deploy"
VIEW_SECRETS = "deployments.view_secret"
CHANGE_SECRETS = "deployments.change_secret"

show = partial(render_from, "hosting")


def confinement_choice(request: HttpRequest, confined: bool | None = None) -> ConfinementChoice:
    return ConfinementChoice(request.user.has_perm("deployments.unconfine"), confined)


def add_refusal(form: forms.Form, refusal: Refusal) -> None:
    """A refusal that starts with a field's name belongs under that field."""
    field, _, reason = str(refusal).partition(": ")
    if field in form.fields:
        form.add_error(field, sentence(reason))
    else:
        form.add_error(None, str(refusal))


def sentence(reason: str) -> str:
    return f"{reason[:1].upper()}{reason[1:].removesuffix('.')}."
