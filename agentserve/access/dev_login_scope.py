"""Where the login of `--dev` counts: only under `--dev`, and only on direct loopback."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from django.http import HttpRequest

from agentserve.access.loopback import not_direct_loopback
from agentserve.config import get_config

# Django tells a backend nothing about the request. Unset, the login does not count.
counts = ContextVar("dev_login_counts", default=False)


@contextmanager
def of_request(request: HttpRequest) -> Iterator[None]:
    before = counts.set(get_config().dev and not not_direct_loopback(request))
    try:
        yield
    finally:
        counts.reset(before)
