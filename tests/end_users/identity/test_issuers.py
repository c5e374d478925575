import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentserve.access.end_users import issuer_keys
from agentserve.web.errors import Refusal
from tests.end_users.conftest import new_id, on_a_loop
from tests.end_users.issuer import running_issuer
from tests.servers import error_of, eventually, ok


def test_only_the_issuers_tokens_for_this_audience_pass(users_site, issuer):
    def answer(**changes):
        token = issuer.token(new_id(), **{"key": "first"} | changes)
        return users_site.agent("portal", token).get("/sessions")

    ok(answer())
    fetches = len(issuer.paths)
    issuer.add_key("other kind")
    wrongs = [{"aud": "portal"}, {"iss": "https://other.example"}, {"iss": None}, {"exp": None}]
    for wrong in (*wrongs, {"key": "other kind", "kid": "first"}):
        assert error_of(answer(**wrong)) == (401, "unauthenticated")
    assert len(issuer.paths) == fetches


def test_a_new_key_works_at_once_and_waiting_for_it_holds_no_thread(users_site, issuer, backend):
    issuer.add_key("second")
    issuer.answering.clear()
    asked, client = len(issuer.paths), users_site.agent("portal", issuer.token("ada", "second"))
    with ThreadPoolExecutor(12) as pool:
        waiting = [pool.submit(client.get, "/sessions") for _ in range(12)]
        eventually(lambda: len(issuer.paths) > asked)
        ok(backend.get("/sessions"))
        assert not any(each.done() for each in waiting)
        issuer.answering.set()
    assert {each.result().status_code for each in waiting} == {200}
    assert issuer.paths[asked:].count("/keys") == 1


def test_a_new_key_is_fetched_for_a_route_at_the_root_too(users_site, issuer):
    issuer.add_key("root")
    client = users_site.agent("portal", issuer.token(new_id(), "root"))
    body = {"model": "portal", "messages": []}
    answer = client.post(f"{users_site.url}/v1/chat/completions", json=body)
    assert answer.status_code == 400  # It is admitted, and then found to have no message.


class Keys:
    """One issuer's keys under a clock that the test moves."""

    def __init__(self, issuer):
        self.issuer, self.now, self.keys = issuer, 0, issuer_keys.IssuerKeys(issuer.url)

    def answers(self, *kids, after=issuer_keys.PAUSE_SECONDS):
        self.now += after

        async def answer(kid):
            await self.keys.prepare(kid)
            try:
                return self.keys.find(kid, "ES256") and 200
            except Refusal as refusal:
                return refusal.status

        async def together():
            return set(await asyncio.gather(*map(answer, kids)))

        return on_a_loop(together())


@pytest.fixture
def keys(monkeypatch):
    with running_issuer() as issuer:
        issuer.add_key("old")
        keys = Keys(issuer)
        monkeypatch.setattr(issuer_keys, "monotonic", lambda: keys.now)
        yield keys


def test_unknown_keys_share_one_fetch_and_the_next_waits_its_turn(keys):
    assert keys.answers(*map(str, range(200))) == {401}
    with pytest.raises(TimeoutError):
        on_a_loop(asyncio.wait_for(keys.keys.prepare("another"), 0.1))
    assert keys.issuer.paths.count("/keys") == 1


def test_a_withdrawn_key_stops_working(keys):
    assert keys.answers("old") == {200}
    keys.issuer.published.clear()
    keys.issuer.add_key("new")
    assert keys.answers("old", after=2 * issuer_keys.FRESH_SECONDS) == {401}


def test_known_keys_outlast_an_outage_for_a_day(keys):
    assert keys.answers("old") == {200}
    keys.issuer.status = 500
    assert keys.answers("old", after=3600) == {200}
    asked = len(keys.issuer.paths)
    assert keys.answers("new", after=0) == {503}
    assert len(keys.issuer.paths) == asked
    assert keys.answers("old", after=issuer_keys.USABLE_SECONDS) == {503}
    keys.issuer.status = 200
    assert keys.answers("old") == {200}


@pytest.mark.parametrize("wrong", [{"issuer": "https://other.example"}, {"jwks_uri": "ftp:keys"}])
def test_a_wrong_discovery_document_gives_no_keys(keys, wrong):
    keys.issuer.discovery |= wrong
    assert keys.answers("old") == {503}
    assert "/keys" not in keys.issuer.paths
