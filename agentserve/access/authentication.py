"""Finds out who is calling. One policy guards HTTP, WebSockets and the pages."""

from dataclasses import replace

from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.auth.models import AbstractUser, AnonymousUser
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest
from rest_framework.authentication import CSRFCheck

from agentserve.access import dev_login_scope, job_tokens, local_token, loopback
from agentserve.access.callers import SEND_A_TOKEN, Caller, Credential
from agentserve.access.end_users import admission, cors
from agentserve.access.end_users.routes import check_route
from agentserve.access.models import Token
from agentserve.access.rights import DEV_RIGHTS, JOB_RIGHTS, OPEN_RIGHTS, STAFF_RIGHTS
from agentserve.access.staff import principal_and_groups
from agentserve.access.tokens import find_token, is_shared_token
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.harness.sandbox import network_commands
from agentserve.web.errors import Refusal

_TRUST_ENDED = "This server has had a token or a staff login, so loopback needs a credential too."
_LOCAL_TOKEN = f"The file {local_token.FILE} in the state root has one for this machine."


def admit(request: HttpRequest, slug: str = "", *, end_users: bool = False) -> Caller:
    """Return the caller of an agent's route, or of the server's own with no slug."""
    caller = identify(request, slug)
    check_route(caller, request, is_open=end_users)
    if slug:
        caller.require_reach(slug)
    return caller


def identify(request: HttpRequest, slug: str) -> Caller:
    """Like `admit`, for a view that checks by itself whether the caller reaches the agent."""
    caller = _identify(request, slug)
    if (named := request.META.get("HTTP_X_AGENT_USER")) is not None:
        return admission.acting_for(caller, slug, named)
    if get_config().dev and caller.can("chat") and not caller.is_end_user:
        return replace(caller, rights=caller.rights | DEV_RIGHTS)
    return caller


def token_holder(value: str) -> Caller:
    if is_shared_token(value):
        return Caller("bearer", OPEN_RIGHTS)
    if value.startswith(job_tokens.PREFIX):
        principal, agent = job_tokens.read(value)
        return Caller(principal, JOB_RIGHTS, agent, Credential("pass", value))
    token = find_token(value)
    credential = Credential("token", token.digest, state=token_state(token))
    # Groups matter only to approvers, so other tokens are spared the query.
    groups = _group_names(token) if "approve" in token.scopes else frozenset()
    return Caller(token.principal, frozenset(token.scopes), token.agent, credential, groups=groups)


def staff_caller(
    user: AbstractUser | AnonymousUser, credential: Credential | None = None
) -> Caller:
    """The admin has checked the login itself, so its pages make their caller with this."""
    rights = frozenset(right for right, name in STAFF_RIGHTS.items() if user.has_perm(name))
    principal, groups = principal_and_groups(user)
    return Caller(principal, rights, credential=credential or Credential(), groups=groups)


def _group_names(token: Token) -> frozenset[str]:
    return frozenset(token.groups.values_list("name", flat=True))


def token_state(token: Token) -> object:
    return token.scopes, token.agent


def require_listed_origin(request: HttpRequest, slug: str) -> None:
    if _from_foreign_page(request) and request.META["HTTP_ORIGIN"] not in cors.origins_of(slug):
        raise Refusal("forbidden", "The request's Origin is not among the agent's origins.")


def is_from_loopback(request: HttpRequest) -> bool:
    """Whether a request counts as local, whatever other credential it has."""
    if loopback.not_direct_loopback(request) or not loopback.is_allowed():
        return False
    return bool(_local_token(request)) or loopback.is_trusted()


def _identify(request: HttpRequest, slug: str) -> Caller:
    # The local token gives no rights of its own. It only keeps a loopback caller trusted.
    value = _sent_token(request)
    if value is not None and not loopback.is_local_token(value):
        caller = admission.token_holder(slug, value) or token_holder(value)
        # No preflight keeps a page's WebSocket out.
        if caller.is_end_user or getattr(request, "scope", {}).get("subprotocols"):
            require_listed_origin(request, slug)
        return caller
    # A browser adds cookies and its own address to any page's requests, unasked.
    if _from_foreign_page(request):
        if request.META["HTTP_ORIGIN"] in cors.origins_of(slug):
            raise Refusal("unauthenticated", "Send the user's token as `Authorization: Bearer`.")
        raise Refusal("unauthenticated", f"The request has a foreign Origin. {SEND_A_TOKEN}")
    if staff := _staff(request):
        return staff
    value = request.COOKIES.get(settings.TOKEN_COOKIE_NAME)
    if value and not loopback.is_local_token(value):
        return token_holder(value)
    if get_config().allow_anonymous:
        return _unauthenticated("anonymous")
    if not loopback.is_allowed():
        raise Refusal("unauthenticated", f"This server needs a credential. {SEND_A_TOKEN}")
    if why := loopback.not_direct_loopback(request):
        raise Refusal("unauthenticated", f"The request needs a credential: {why}. {SEND_A_TOKEN}")
    if not ((key := _local_token(request)) or loopback.is_trusted()):
        raise Refusal("unauthenticated", f"{_TRUST_ENDED} {SEND_A_TOKEN} {_LOCAL_TOKEN}")
    return replace(_unauthenticated("loopback"), credential=Credential("loopback", key))


def _local_token(request: HttpRequest) -> str:
    sent = _sent_token(request), request.COOKIES.get(settings.TOKEN_COOKIE_NAME)
    return next((value for value in sent if value and loopback.is_local_token(value)), "")


def _unauthenticated(principal: str) -> Caller:
    """A command with network could call this server too, and approve its own agent's calls."""
    projects = (
        project
        for mount in catalog.mounts.values()
        for project in (mount.project, *mount.earlier.values())
    )
    # A command may still be running on a version of its agent that has been replaced.
    exposed = network_commands.any_running() or any(
        each and each.commands_have_network for each in projects
    )
    rights = OPEN_RIGHTS - {"approve", "users"} if exposed else OPEN_RIGHTS
    return Caller(principal, rights - {"users"} if principal == "anonymous" else rights)


def _sent_token(request: HttpRequest) -> str | None:
    if alias := request.META.get("HTTP_X_AGENT_ALIAS_TOKEN"):
        return str(alias).strip()
    scheme, _, value = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    return value.strip() if scheme.lower() == "bearer" else None


def _staff(request: HttpRequest) -> Caller | None:
    key = request.COOKIES.get(settings.SESSION_COOKIE_NAME)
    if not key:
        return None
    if not hasattr(request, "session"):  # Streams pass through no middleware.
        request.session = SessionStore(key)
    with dev_login_scope.of_request(request):
        user = get_user(request)
    if not user.is_staff:
        return None
    check = CSRFCheck(lambda request: None)  # type: ignore[arg-type]
    check.process_request(request)
    if reason := check.process_view(request, None, (), {}):  # type: ignore[arg-type]
        raise Refusal("forbidden", f"The CSRF check failed: {reason} Reload the page.")
    return staff_caller(user, Credential("login", key, user.pk))


def _from_foreign_page(request: HttpRequest) -> bool:
    origin = request.META.get("HTTP_ORIGIN")
    if origin is None:
        return False
    own_hosts = (request.META.get("HTTP_HOST"), request.META.get("HTTP_X_FORWARDED_HOST"))
    host = origin.partition("://")[2]
    return not (host and host in own_hosts) and origin not in settings.CSRF_TRUSTED_ORIGINS
