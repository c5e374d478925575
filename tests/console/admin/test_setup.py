import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from django.contrib.auth.models import User

from agentserve.console.auth import first_admin
from tests.console.admin.staff import PASSWORD, AdminClient, printed_link, words


def form(username, password=PASSWORD):
    return {"username": username, "password1": password, "password2": password}


def test_of_simultaneous_submissions_one_becomes_the_administrator(own_site):
    site = own_site()
    link = printed_link(site, "/setup")

    def submit(name):
        with AdminClient(site.url) as staff_client:
            return staff_client.submit(link, **form(name))

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(submit, ["first", "second", "third", "fourth"]))

    assert sorted(answer.status_code for answer in answers) == [200, 410, 410, 410]
    site.stop()
    site.start()
    assert "/setup" not in site.server.log
    with AdminClient(site.url) as staff_client:
        assert staff_client.get(link).status_code == 410
        assert "no administrator" not in staff_client.read("/admin/login/")


@pytest.mark.django_db
@pytest.mark.parametrize("token", ["", "x", "é\x00", "bnVsbA:1:abc"])
def test_a_wrong_token_creates_nobody(client, token):
    response = client.post("/setup", form("mallory"), query_params={"token": token})

    assert response.status_code == 403
    assert not User.objects.exists()


@pytest.mark.django_db
def test_the_link_expires_after_a_day(client):
    link, now = first_admin.link(), time.time()
    for hours, status in [(23, 200), (25, 403)]:
        with mock.patch("time.time", return_value=now + hours * 3600):
            assert client.get(link).status_code == status


@pytest.mark.django_db
def test_a_weak_password_is_refused_and_the_link_stays_good(client):
    response = client.post(first_admin.link(), form("admin", "password"))

    assert "too common" in words(response)
    assert first_admin.is_needed()


@pytest.mark.browser
def test_the_printed_link_leads_to_a_signed_in_administrator(own_site, page):
    from playwright.sync_api import expect

    site = own_site()
    page.goto(f"{site.url}/admin")
    expect(page.get_by_text("has no administrator yet")).to_be_visible()

    page.goto(printed_link(site, "/setup"))
    page.get_by_label("Username").fill("admin")
    page.locator("[name=password1]").fill(PASSWORD)
    page.get_by_label("Password confirmation").fill(PASSWORD)
    page.get_by_role("button", name="Create and sign in").click()

    expect(page.get_by_role("heading", name="No turns in this range")).to_be_visible()
    expect(page.get_by_role("link", name="Users", exact=True)).to_be_visible()
