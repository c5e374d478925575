import re
from functools import cache, partial

import pytest

from agentserve.testing import call
from tests.console.admin.staff import APPROVALS, log_in_as, staffed_site


@pytest.fixture(scope="package")
def admin_site(make_site, tmp_path_factory):
    with staffed_site(make_site, tmp_path_factory.mktemp("agents")) as site:
        yield site


@pytest.fixture(scope="package")
def staff(admin_site):
    """Returns the signed-in client of `root`, `nobody`, or a ready-made group's member."""
    return cache(partial(log_in_as, admin_site))


@pytest.fixture
def shop(admin_site):
    return admin_site.agent("shop")


@pytest.fixture
def park(shop, model, staff):
    """Starts a session that waits for a refund's approval. `pk` is the approval's number."""
    chats = []

    def start(order, message="Refund it"):
        model.add(call("refund", order=order, cents=1200))
        chat = shop.start(message)
        chat.settle()
        listed = staff("root").get(APPROVALS, params={"q": chat.id}).text
        chat.pk = re.search(rf"{APPROVALS}(\d+)/change/", listed)[1]
        chats.append(chat)
        return chat

    yield start
    for chat in chats:
        shop.delete(chat.path)


@pytest.fixture
def page_of(admin_site, staff, new_page):
    """Opens a browser page that is signed in as one of the staff."""

    def open_page(name, path, **options):
        page = new_page(base_url=admin_site.url, **options)
        staff(name).share_login(page)
        page.goto(path)
        return page

    return open_page


@pytest.fixture
def admin_client(client, django_user_model):
    """pytest-django's own signs in through the first backend, which here only counts failures."""
    root = django_user_model.objects.create_superuser("root")
    client.force_login(root, "django.contrib.auth.backends.ModelBackend")
    return client
