"""The address by which links name this server."""

from django.http import HttpRequest

from agentserve.config import get_config


def origin_of(request: HttpRequest) -> str:
    if public := get_config().public_url:
        return str(public).rstrip("/")
    return f"{request.scheme}://{request.get_host()}"
