"""Every route of the API says who may use it, and one that does not is closed."""

from typing import get_args

import pytest
from django.urls import URLResolver, get_resolver
from rest_framework.response import Response
from rest_framework.views import APIView

from agentserve.access.callers import Caller
from agentserve.access.permissions import (
    CallerAuthentication,
    HasRight,
    MayDeploy,
    any_caller,
    needs,
)
from agentserve.access.rights import SCOPES, Right
from agentserve.access.tokens import create_token
from agentserve.telemetry.api import MayReadMetrics
from agentserve.web.errors import Refusal
from channels_app.webhooks.api import channel_view
from sessions.actions.answer import answer
from sessions.actions.decide import decide
from sessions.actions.delete import delete
from sessions.actions.fork import fork
from sessions.actions.stop import stop
from sessions.api.user_tokens import VisitorsView
from sessions.message import Message
from sessions.models import Session

# A channel's own `auth` decides who may call it, and a visitor has no credential yet.
PUBLIC = {channel_view, VisitorsView}


def routes(patterns, prefix=""):
    for each in patterns:
        if isinstance(each, URLResolver):
            yield from routes(each.url_patterns, prefix + str(each.pattern))
        else:
            yield prefix + str(each.pattern), each.callback


def is_guarded(callback):
    view = getattr(callback, "cls", None)
    if view is None:
        return False
    chosen = view(**callback.initkwargs)
    if list(chosen.authentication_classes) != [CallerAuthentication]:
        return False
    methods = [name for name in view.http_method_names if name != "options" and hasattr(view, name)]
    if HasRight in chosen.permission_classes:
        return all(hasattr(getattr(view, name), "right") for name in methods)
    return bool({MayDeploy, MayReadMetrics} & set(chosen.permission_classes))


def test_every_api_route_has_a_permission_class_and_names_its_right():
    found = routes(get_resolver().url_patterns)
    api = {path: view for path, view in found if "v1/" in path or hasattr(view, "cls")}
    assert {"metrics", "v1/deployments", "<slug:slug>/v1/session"} <= api.keys()
    unguarded = {getattr(view, "cls", view) for view in api.values() if not is_guarded(view)}
    assert unguarded == PUBLIC


class NewView(APIView):
    def get(self, request):
        return Response()

    @needs("deploy")
    def post(self, request):
        return Response()

    @any_caller
    def put(self, request):
        return Response()


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("method", "scopes", "status"),
    [
        ("GET", SCOPES, 403),
        ("HEAD", SCOPES, 403),
        ("POST", ["chat"], 403),
        ("POST", ["deploy"], 200),
        ("PUT", ["metrics"], 200),
        ("PUT", None, 401),
        ("DELETE", ["chat"], 405),
        ("OPTIONS", ["chat"], 200),
    ],
)
def test_a_new_view_is_closed_unless_it_says_otherwise(rf, method, scopes, status):
    token = create_token("caller", scopes)[1] if scopes else "unknown"
    request = rf.generic(method, "/", HTTP_AUTHORIZATION=f"Bearer {token}")
    assert NewView.as_view()(request).status_code == status
    assert not is_guarded(NewView.as_view())


@pytest.mark.parametrize(
    "caller",
    [
        Caller("stranger", frozenset({"chat", "tools", "deploy"})),
        Caller("owner", frozenset({"metrics"})),
        Caller("owner", frozenset(get_args(Right)), only_agent="another"),
    ],
    ids=["another's session", "no right", "another agent's token"],
)
@pytest.mark.parametrize(
    ("action", "args"),
    [
        (stop, ()),
        (delete, ()),
        (fork, (0,)),
        # A request's own policy may let someone confirm it who has no right to approve.
        pytest.param(decide, ("call_1", "approve"), marks=pytest.mark.django_db),
        (answer, ("call_1", Message.from_text("owner", "Yes"))),
    ],
)
def test_an_action_checks_the_right_whichever_door_calls_it(caller, action, args):
    with pytest.raises(Refusal) as refused:
        action(caller, Session(id="ses_1", agent="shop", owner="owner"), *args)
    assert refused.value.code == "forbidden"
