import re
from functools import cache, partial

import pytest

from agentserve.testing import say
from tests.console.admin.staff import ADD_USERS, log_in_as
from tests.end_users.conftest import new_id
from tests.servers import ok

END_USERS = "/admin/deployments/enduser/"


def rate(chat, rating, comment=None, turn_id=None):
    turn_id = turn_id or chat.accepted["turnId"]
    return chat.post("/feedback", turnId=turn_id, rating=rating, comment=comment)


@pytest.fixture(scope="package")
def staff(users_site):
    """Returns the signed-in client of `root`, `nobody`, or a ready-made group's member."""
    users_site.run_python(ADD_USERS)
    return cache(partial(log_in_as, users_site))


@pytest.fixture
def answered(as_user, scripts):
    """Makes a session in which a customer, by default a new one, has had one answer."""

    def start(*steps, user_id=None, client=None):
        user_id = user_id or new_id()
        steps = steps or [say("It ships in a year.")]
        chat = scripts.start(client or as_user(user_id), f"Order {new_id()}", *steps)
        chat.user_id = user_id
        chat.settle()
        return chat

    return start


@pytest.fixture
def page_of_user(staff):
    def find(user_id):
        listed = staff("root").get(END_USERS, params={"q": user_id}).text
        [pk] = set(re.findall(rf"{END_USERS}(\d+)/change/", listed))
        return f"{END_USERS}{pk}/"

    return find


@pytest.fixture
def with_claims(users_site, backend):
    """Makes a client whose token has a name and claims."""

    def client(user_id):
        details = {"name": "Ada <b>", "claims": {"plan": "pro"}}
        token = ok(backend.post(f"/users/{user_id}/token", json=details))["token"]
        return users_site.agent("shop", token)

    return client
