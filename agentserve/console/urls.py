from django.contrib import admin
from django.urls import path
from django.views.generic import RedirectView

from agentserve.console import approval_inbox
from agentserve.console.auth import dev_login, first_admin

urlpatterns = [
    path("setup", first_admin.page, name="setup"),
    path("dev-login", dev_login.sign_in, name="dev_login"),
    path("admin", RedirectView.as_view(pattern_name="admin:index")),
    path(
        "admin/approvals/<int:pk>/",
        admin.site.admin_view(approval_inbox.decide),
        name="approval-card",
    ),
    path("admin/", admin.site.urls),
]
