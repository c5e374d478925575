from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from agentserve.config import get_config
from agentserve.console.approvals import card_page
from agentserve.console.auth import dev_login, first_admin

_oidc = "agentserve.console.auth.oidc.views"

urlpatterns = [
    *([path("admin/oidc/", include(_oidc))] if get_config().oidc_issuer else []),
    path("setup", first_admin.page, name="setup"),
    path("dev-login", dev_login.sign_in, name="dev_login"),
    path("admin", RedirectView.as_view(pattern_name="admin:index")),
    path(
        "admin/approvals/<int:pk>/",
        admin.site.admin_view(card_page.page),
        name="approval-card",
    ),
    path(
        "admin/approvals/<int:pk>/files/<str:file_id>",
        admin.site.admin_view(card_page.attachment),
        name="approval-file",
    ),
    path("admin/", admin.site.urls),
]
