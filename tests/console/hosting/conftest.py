from functools import cache

import pytest
from django.contrib.auth.models import Group
from django.test import Client

from agentserve.config import get_config
from agentserve.console.auth.groups import grant_new_permissions
from agentserve.secrets import encryption
from tests.console.admin.staff import log_in_as, staffed_site


@pytest.fixture(scope="package")
def hosting_site(make_site, tmp_path_factory):
    with staffed_site(make_site, tmp_path_factory.mktemp("agents")) as site:
        site.deployer = log_in_as(site, "deployer")
        yield site


@pytest.fixture
def page(hosting_site, new_page):
    page = new_page(base_url=hosting_site.url)
    hosting_site.deployer.share_login(page)
    return page


@pytest.fixture
def member(db, django_user_model, monkeypatch, tmp_path):
    """Returns the test client of a ready-made group's member. No server runs, so nothing builds."""
    monkeypatch.setattr(get_config(), "dir", tmp_path)
    grant_new_permissions()

    @cache
    def signed_in(group, **options):
        user, _ = django_user_model.objects.get_or_create(username=group, is_staff=True)
        user.groups.set([Group.objects.get(name=group)])
        client = Client(**options)
        client.force_login(user, "django.contrib.auth.backends.ModelBackend")
        return client

    yield signed_in
    (get_config().state / encryption.KEYS_FILE).unlink(missing_ok=True)
