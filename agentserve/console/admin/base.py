"""What the lists of rows that nobody edits have in common."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.utils import unquote
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, re_path
from django.views.decorators.http import require_POST
from unfold.admin import ModelAdmin

from agentserve.console import display, exports
from agentserve.console.pages import require
from agentserve.web.errors import Refusal

_COMPARISONS = ("", "exact", "gte", "lt", "isnull")


def needs(verb: str) -> Callable[..., bool]:
    """Make a `has_*_permission` method that asks for the model's permission with this verb."""
    return lambda self, request, obj=None: request.user.has_perm(self.permission(verb))


def _never(self: object, request: HttpRequest, obj: Any = None) -> bool:
    return False


def time_column(label: str, field: str, ordering: str = "") -> Callable[..., str]:
    @admin.display(description=label, ordering=ordering or field)
    def column(self: object, row: object) -> str:
        return display.moment(getattr(row, field))

    return column


class ReadOnlyAdmin(ModelAdmin):  # type: ignore[misc]
    """Django's own change and delete views open a transaction, in which no action may run and
    which on SQLite holds up every writer. So a row's page is `show`, and changes are actions.
    """

    change_list_template = "console/list.html"
    list_per_page = 50
    ordering = ["-pk"]
    # Each of these would count the whole table again.
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER

    csv_columns: Sequence[str] = ()
    when_empty = ""
    name_fields: Sequence[str] = ()
    """An action takes all that a search found, so a value of one of these finds only its rows."""
    buttons: Mapping[str, str] = {}
    """The buttons on a row's page, each with the verb of the permission that it needs."""

    has_view_permission = needs("view")
    has_add_permission = has_change_permission = has_delete_permission = _never

    def get_urls(self) -> list[URLPattern]:
        route = rf"^(?P<object_id>[^/]+)/(?P<button>{'|'.join(self.buttons)})/\Z"
        view = self.admin_site.admin_view(require_POST(self.button_view))
        own = re_path(route, view, name=f"{self.opts.app_label}_{self.opts.model_name}_action")
        return [*([own] if self.buttons else []), *super().get_urls()]

    def button_view(self, request: HttpRequest, object_id: str, button: str) -> HttpResponse:
        require(request, self.permission(self.buttons[button]))
        row = self.run_button(request, self.find(request, object_id, "view"), button)
        return redirect(f"admin:{self.opts.app_label}_{self.opts.model_name}_change", row.pk)

    def run_button(self, request: HttpRequest, row: Any, button: str) -> Any:
        """Run the action of the button's name on one row, and return the row to show next."""
        getattr(self, button)(request, self.model.objects.filter(pk=row.pk))
        return row

    def get_search_results(
        self, request: HttpRequest, rows: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        term = search_term.strip()
        for name in self.name_fields if term else ():
            named = _owned_by(term) if name == "owner" else Q(**{name: term})
            if self.model.objects.filter(named).exists():
                return rows.filter(named), False
        # What bob#10 has stored may well hold its own name, and so "bob#1".
        if "owner" in self.name_fields and re.search("[:#]", term):
            rows = rows.exclude(owner__contains=term)
        return self.search_text(request, rows, search_term)

    def search_text(
        self, request: HttpRequest, rows: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        """Search for a term that is nobody's name."""
        found: tuple[QuerySet[Any], bool] = super().get_search_results(request, rows, search_term)
        return found

    def show(self, request: HttpRequest, row: Any) -> HttpResponse:
        raise Http404

    def change_view(self, request: HttpRequest, object_id: str, **options: Any) -> HttpResponse:
        return self.show(request, self.find(request, object_id, "view"))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        try:
            response: HttpResponse = super().changelist_view(request, {"title": self.title})
        except Refusal as refusal:
            messages.error(request, str(refusal))
            return redirect(request.get_full_path())
        return response

    @property
    def title(self) -> str:
        return str(self.opts.verbose_name_plural).capitalize()

    def permission(self, verb: str) -> str:
        return f"{self.opts.app_label}.{verb}_{self.opts.model_name}"

    def find(self, request: HttpRequest, object_id: str, verb: str) -> Any:
        if not (verb == "view" and self.has_view_permission(request)):
            require(request, self.permission(verb))
        if row := self.get_object(request, unquote(object_id)):
            return row
        raise Http404

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest) -> bool:
        """Django would let an address probe any column, a hash or a key too, letter by letter."""
        names = [getattr(entry, "parameter_name", entry) for entry in self.list_filter]
        return any(lookup == f"{n}__{c}".rstrip("_") for n in names for c in _COMPARISONS)

    @admin.action(description="Export as CSV", permissions=["view"])
    def export_csv(self, request: HttpRequest, rows: QuerySet[Any]) -> HttpResponse:
        return exports.rows_as_csv(rows, self.csv_columns, self.title.lower())


def _owned_by(name: str) -> Q:
    """The number tells tokens apart, so their kind may be left out."""
    return Q(owner__in=[name, f"token:{name}" if "#" in name else f"user:{name}"])


class ConditionFilter(admin.SimpleListFilter):
    """A filter with fixed choices, each named by the word that its rows show."""

    conditions: dict[str, Q]

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(word, word.capitalize()) for word in self.conditions]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        word = self.value()
        if word is None:
            return queryset
        return (
            queryset.filter(self.conditions[word]) if word in self.conditions else queryset.none()
        )
