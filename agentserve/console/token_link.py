"""The address of the form for a new token, with its agent and scopes filled in."""

from urllib.parse import urlencode

from django.urls import reverse

from agentserve.access.rights import Right


def new_token_path(slug: str, *scopes: Right) -> str:
    query = urlencode({"agent": slug, "scopes": scopes}, doseq=True)
    return f"{reverse('admin:deployments_token_add')}?{query}"
