import pytest

from tests.console.admin.staff import AdminClient, printed_link
from tests.servers import AGENTS

INDIRECT = [{"X-Forwarded-For": "127.0.0.1"}, {"Host": "rebound.test"}]


@pytest.fixture(scope="module")
def dev(make_site):
    site = make_site(AGENTS / "shop", dev=True, bearer_token="a-shared-token-for-tests")
    yield site
    site.close()


@pytest.fixture
def staff_client(dev):
    with AdminClient(dev.url) as staff_client:
        yield staff_client


def test_the_last_line_signs_in_and_lands_on_the_only_playground(dev, staff_client):
    link = dev.server.log.split()[-1]

    assert staff_client.get(link).headers["Location"] == "/shop/playground"
    assert staff_client.get("/admin/auth/user/").status_code == 200
    assert "no administrator yet" in AdminClient(dev.url).read("/admin/login/")


def test_the_login_reaches_streams_on_a_server_that_needs_a_token(dev, staff_client):
    staff_client.get(printed_link(dev, "/dev-login"))

    # No token stands in for the login, since a draft or a deployed agent may not admit one.
    assert not [name for name in staff_client.cookies if name.endswith("_token")]
    assert staff_client.get("/shop/v1/session/ses_none/stream").status_code == 404


@pytest.mark.parametrize("token", ["", "guess", "é"])
def test_another_token_signs_nobody_in(staff_client, token):
    assert staff_client.get("/dev-login", params={"token": token}).status_code == 403
    assert staff_client.get("/admin/").status_code == 302


@pytest.mark.parametrize("headers", INDIRECT)
def test_the_link_and_its_login_count_only_on_direct_loopback(dev, staff_client, headers):
    link = printed_link(dev, "/dev-login")
    assert staff_client.get(link, headers=headers).status_code == 403

    staff_client.get(link)
    [cookie] = [f"{n}={v}" for n, v in staff_client.cookies.items() if n.endswith("_session")]
    headers = headers | {"Cookie": cookie}
    assert staff_client.get("/admin/", headers=headers).status_code == 302
    for route in ("sessions", "session/ses_none/stream"):
        assert staff_client.get(f"/shop/v1/{route}", headers=headers).status_code == 401
    assert staff_client.get("/admin/").status_code == 200


def test_the_login_outlives_a_restart_only_under_dev(own_site):
    site = own_site(dev=True)
    link = printed_link(site, "/dev-login")
    with AdminClient(site.url) as staff_client:
        staff_client.get(link)

        site.stop()
        site.start()
        assert staff_client.get("/admin/").status_code == 200
        assert staff_client.get(link).status_code == 403

        site.stop()
        site.start(dev=False)
        assert staff_client.get("/admin/").status_code == 302
        assert "dev-login" not in site.server.log
