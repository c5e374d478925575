"""Users, groups and failed logins, in unfold's forms."""

from typing import Any

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth import admin as auth_admin
from django.contrib.auth import get_user_model
from django.contrib.auth.models import AbstractUser, Group
from django.db.models import OuterRef, QuerySet, Subquery
from django.forms import ModelForm
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from unfold import forms, widgets
from unfold.admin import TabularInline

from agentserve.access.models import SlackAccount, StaffPrincipal
from agentserve.console import display
from agentserve.console.admin.account_changes import AccountAdmin
from agentserve.console.admin.base import ReadOnlyAdmin, needs, time_column
from agentserve.console.auth import dev_login, last_admin
from agentserve.console.models import OidcAccount
from agentserve.console.stale_forms import KeepsOthersChanges

admin.site.unregister([get_user_model(), Group])


class UserForm(KeepsOthersChanges, forms.UserChangeForm):  # type: ignore[misc]
    pass


class GroupForm(KeepsOthersChanges, ModelForm):  # type: ignore[type-arg]
    pass


class SlackAccountInline(TabularInline):  # type: ignore[misc]
    """A link gives a Slack member the user's groups, so it takes the right to change users."""

    model = SlackAccount
    extra = 1

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("auth.change_user")

    has_view_permission = has_add_permission = has_delete_permission = has_change_permission


class OidcAccountInline(TabularInline):  # type: ignore[misc]
    """Only a sign-in makes a link. Removing one lets the account be linked again."""

    model = OidcAccount
    fields = readonly_fields = ("issuer", "subject")

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("auth.change_user")

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_view_permission


@admin.register(get_user_model())
class UserAdmin(auth_admin.UserAdmin, AccountAdmin):  # type: ignore[type-arg]
    audit_kind = "staff"
    form = UserForm
    add_form = forms.UserCreationForm
    change_password_form = forms.AdminPasswordChangeForm
    add_fieldsets = ((None, {"fields": ("username", "password1", "password2", "groups")}),)
    filter_horizontal = ("user_permissions",)
    list_display = ("username", "principal", "email", "member_of", "is_superuser", "is_active")

    def get_queryset(self, request: HttpRequest) -> QuerySet[AbstractUser]:
        people = get_user_model().objects.exclude(username=dev_login.USERNAME)
        own = StaffPrincipal.objects.filter(user=OuterRef("pk")).values("principal")
        people = people.annotate(known_as=Subquery(own))
        return people.prefetch_related("groups").order_by("username")

    def get_inlines(self, request: HttpRequest, obj: AbstractUser | None) -> list[Any]:
        if obj is None:
            return []
        is_linked = OidcAccount.objects.filter(user=obj.pk).exists()
        return [SlackAccountInline, *([OidcAccountInline] if is_linked else [])]

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **options: Any) -> Any:
        if db_field.name == "groups":
            options["widget"] = widgets.UnfoldAdminCheckboxSelectMultipleWidget
            options["help_text"] = (
                "A viewer reads, an approver decides, an operator also stops and deletes, "
                "and a deployer also runs code on the server."
            )
        return super().formfield_for_manytomany(db_field, request, **options)

    def save_model(self, request: HttpRequest, obj: AbstractUser, form: Any, change: bool) -> None:
        # An account is good for nothing here unless it is staff.
        obj.is_staff = obj.is_staff or not change
        super().save_model(request, obj, form, change)

    def user_change_password(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return self.guarded(super().user_change_password, request, *args, **kwargs)

    def log_change(self, request: HttpRequest, obj: AbstractUser, message: Any) -> Any:
        """This is the only hook that Django's page for a password calls."""
        if (
            request.resolver_match
            and request.resolver_match.url_name == "auth_user_password_change"
        ):
            password = "set" if obj.has_usable_password() else "disabled"
            self.record(request, "password", obj, password=password)
            # Django goes on to replace the login's session, which a later rollback would lose.
            if obj.is_superuser and not obj.has_usable_password():
                last_admin.require_administrator()
        return super().log_change(request, obj, message)

    def principal(self, user: Any) -> str:
        return user.known_as or ""

    @admin.display(description="Groups")
    def member_of(self, user: AbstractUser) -> str:
        return ", ".join(sorted(group.name for group in user.groups.all()))


@admin.register(Group)
class GroupAdmin(auth_admin.GroupAdmin, AccountAdmin):
    audit_kind = "group"
    form = GroupForm


@admin.register(AccessAttempt)
class FailedLoginAdmin(ReadOnlyAdmin):
    title = "Failed logins"
    list_display = ["username", "ip_address", "failures_since_start", "status", "last_try"]
    list_display_links = None
    search_fields = ["username", "ip_address"]
    name_fields = ["username", "ip_address__iexact"]
    search_help_text = "Username or address"
    actions = ["unlock"]
    when_empty = "Nobody has given a wrong password lately."
    has_unlock_permission = needs("delete")
    last_try = time_column("Last try", "attempt_time")

    @admin.action(description="Unlock", permissions=["unlock"])
    def unlock(self, request: HttpRequest, attempts: QuerySet[Any]) -> None:
        attempts.delete()
        messages.success(request, "They may try again.")

    def status(self, attempt: Any) -> str:
        recent = attempt.attempt_time > timezone.now() - settings.AXES_COOLOFF_TIME
        locked = recent and attempt.failures_since_start >= settings.AXES_FAILURE_LIMIT
        return display.badge("locked" if locked else "not locked")
