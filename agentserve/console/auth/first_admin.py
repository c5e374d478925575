"""The link that creates the first administrator. There is no default password."""

from datetime import timedelta
from typing import Any

from django.contrib.auth import get_user_model, login
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import AbstractUser
from django.core import signing
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.cache import never_cache
from unfold.widgets import INPUT_CLASSES

from agentserve.access import audit
from agentserve.console.auth.last_admin import any_administrator, lock_accounts
from agentserve.console.pages import render_page

_LIFETIME = timedelta(hours=24)
_SALT = "agentserve.console.setup"


def is_needed() -> bool:
    superusers = get_user_model().objects.filter(is_superuser=True)
    with_password = superusers.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX)
    return not (with_password.exists() or any_administrator())


def link() -> str:
    return f"{reverse('setup')}?token={signing.dumps(None, salt=_SALT)}"


@never_cache
def page(request: HttpRequest) -> HttpResponse:
    if not is_needed():
        return _used(request)
    try:
        signing.loads(request.GET.get("token", ""), salt=_SALT, max_age=_LIFETIME)
    except signing.BadSignature:
        text = "It is incomplete or has expired. Restart the server, and it prints a new one."
        return render_page(request, "auth/page", "This link does not work", status=403, text=text)
    form: UserCreationForm[Any] = UserCreationForm(request.POST or None)
    if not form.is_valid():
        for field in form.fields.values():
            field.widget.attrs["class"] = " ".join(INPUT_CLASSES)
            field.help_text = ""
        form.fields["password1"].help_text = "At least 8 characters, and not a common password."
        return render_page(request, "auth/setup", "Create the first administrator", form=form)
    user = form.save(commit=False)
    if not _save_as_first(user):
        return _used(request)
    login(request, user, "django.contrib.auth.backends.ModelBackend")
    return redirect("admin:index")


def _save_as_first(user: AbstractUser) -> bool:
    with transaction.atomic():
        lock_accounts()
        if not is_needed():
            return False
        user.is_staff = user.is_superuser = True
        user.save()
        audit.record("setup link", "staff.add", staff=user.username, is_superuser="yes")
    return True


def _used(request: HttpRequest) -> HttpResponse:
    text = "This server has an administrator already, so the link no longer works."
    return render_page(request, "auth/page", "Set-up is done", status=410, text=text)
