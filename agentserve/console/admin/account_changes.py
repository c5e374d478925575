"""What the pages of users and of groups share: the audit trail, and keeping an administrator."""

from collections.abc import Callable, Iterable
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from unfold.admin import ModelAdmin

from agentserve.access import audit
from agentserve.console.auth import last_admin
from agentserve.console.pages import principal
from agentserve.web.errors import Refusal

_SECRET_FIELDS = {"password", "password1", "password2", "usable_password"}


class AccountAdmin(ModelAdmin):  # type: ignore[misc]
    audit_kind: str
    change_form_before_template = "console/opened_with.html"

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return self.guarded(super().changeform_view, request, *args, **kwargs)

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return self.guarded(super().delete_view, request, *args, **kwargs)

    def changelist_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return self.guarded(super().changelist_view, request, *args, **kwargs)

    def guarded(
        self, view: Callable[..., HttpResponse], request: HttpRequest, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        """Run a view, and undo all that it did if it took the last administrator away."""
        if request.method != "POST":
            return view(request, *args, **kwargs)
        try:
            with transaction.atomic():
                last_admin.lock_accounts()
                had_one = last_admin.any_administrator()
                response = view(request, *args, **kwargs)
                if had_one:
                    last_admin.require_administrator()
                return response
        except Refusal as refusal:
            list(messages.get_messages(request))  # Reading drops the view's message of success.
            messages.error(request, str(refusal))
            return redirect(request.get_full_path())

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        detail = _changes(form)
        for formset in formsets:
            if formset.has_changed():
                rows = formset.model.objects.filter(**{formset.fk.name: form.instance})
                detail[str(formset.model._meta.verbose_name_plural)] = _names(rows) or "none"
        if detail or not change:
            self.record(request, "change" if change else "add", form.instance, **detail)

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        self.record(request, "delete", obj)
        super().delete_model(request, obj)

    def delete_queryset(self, request: HttpRequest, queryset: Any) -> None:
        for row in queryset:
            self.record(request, "delete", row)
        super().delete_queryset(request, queryset)

    def record(self, request: HttpRequest, verb: str, row: object, /, **detail: Any) -> None:
        detail = {self.audit_kind: str(row), **detail}
        audit.record(principal(request), f"{self.audit_kind}.{verb}", **detail)


def _changes(form: Any) -> dict[str, Any]:
    detail: dict[str, Any] = {}
    for name in sorted(set(form.changed_data) - _SECRET_FIELDS):
        before, after = form.initial.get(name), form.cleaned_data[name]
        if hasattr(form.fields[name], "queryset"):
            detail[f"{name} added"] = _names(set(after) - set(before or ()))
            detail[f"{name} removed"] = _names(set(before or ()) - set(after))
        elif before is not None:
            detail[name] = f"{_spelled(before)} \N{RIGHTWARDS ARROW} {_spelled(after)}"
    return {name: value for name, value in detail.items() if value}


def _spelled(value: object) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else str(value or "nothing")


def _names(rows: Iterable[object]) -> list[str]:
    return sorted(map(str, rows))
