"""`X-Agent-Eval`, which marks all that a request starts as an eval."""

import re

from django.http import HttpRequest

from agentserve.web.errors import Refusal
from sessions.models import Session

HEADER = "X-Agent-Eval"
TRIAL = "X-Agent-Trial"


def eval_of(request: HttpRequest) -> str:
    """Return `dry`, `live` or nothing."""
    mode: str = request.META.get("HTTP_X_AGENT_EVAL", "").strip().lower()
    if "HTTP_X_AGENT_EVAL" in request.META and mode not in Session.Eval.values:
        raise Refusal("invalid_request", f"{HEADER}: It must be dry or live.")
    return mode


def trial_of(request: HttpRequest) -> str:
    """Return the name of the attempt at a case that the request is part of, if it gives one."""
    trial: str = request.META.get("HTTP_X_AGENT_TRIAL", "")
    if trial and not (eval_of(request) and re.fullmatch(r"[A-Za-z0-9_-]{1,40}", trial)):
        message = f"{TRIAL}: It takes up to 40 letters, digits, _ and -, and needs {HEADER}."
        raise Refusal("invalid_request", message)
    return trial


def check_same_eval(request: HttpRequest, session: Session) -> None:
    """A session stays what it began as, and an eval must not act in a real conversation."""
    if (mode := eval_of(request)) and mode != session.eval:
        message = f"{HEADER}: This session did not begin as a {mode} eval. Start a new one."
        raise Refusal("conflict", message)
