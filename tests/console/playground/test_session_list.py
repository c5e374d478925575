import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from agentserve.access.callers import Caller
from agentserve.catalog import Mount
from agentserve.console.playground.request import Address, PlaygroundRequest
from agentserve.console.playground.session_list import channels, list_sessions
from agentserve.testing import say
from sessions.models import Session


def listing(*rights, **address):
    caller = Caller("me", frozenset(rights))
    return list_sessions(
        PlaygroundRequest(caller, Mount("shop", None), Address(**address), None, "", None)
    )


@pytest.fixture
def hundred(db):
    now = timezone.now()
    Session.objects.bulk_create(
        Session(
            id=f"ses_{n:03}",
            key=n,
            agent="shop",
            channel="http" if n % 10 else "slack",
            messaged_at=now + timedelta(seconds=n // 7),
        )
        for n in range(100)
    )


def test_pages_of_one_query_each_hold_every_session_once(hundred):
    with CaptureQueriesContext(connection) as queries:
        pages = [listing("view_any")]
        while pages[-1].older:
            pages.append(listing("view_any", cursor=pages[-1].older))

    ids = [session.id for page in pages for session in page.sessions]
    assert ids == [f"ses_{n:03}" for n in reversed(range(100))]
    assert len(queries) == len(pages) == 3


def test_other_channels_sessions_are_listed_for_those_who_may_view_any(hundred):
    assert channels("shop") == ["http", "slack"]
    assert len(listing("view_any", channel="slack").sessions) == 10
    assert listing("chat", channel="slack").sessions == listing("approve").sessions == []


def test_a_new_message_brings_its_session_to_the_top_and_a_fork_is_marked(site, shop, model):
    model.add(say("One."), say("Two."), say("Three."))
    older = shop.start("Lighthouse one")
    end = older.settle()[-1]["index"]
    newer = shop.start("Lighthouse two")
    newer.settle()
    fork = older.fork(end)

    def listed():
        page = shop.get(f"{site.url}/shop/playground/sessions?q=lighthouse").text
        rows = re.findall(r'<a id="row-(\w+)"(.*?)</a>', page, re.S)
        return [(session_id, "<span>fork</span>" in row) for session_id, row in rows]

    assert listed() == [(fork.id, True), (newer.id, False), (older.id, False)]
    older.send("Again").settle(end + 1)
    assert listed() == [(older.id, False), (fork.id, True), (newer.id, False)]


def test_an_unchanged_list_is_not_sent_again(site, shop):
    url = f"{site.url}/shop/playground/sessions"
    (version,) = re.findall(r'name="version" value="(\w+)"', shop.get(url + "?q=zzz").text)

    assert shop.get(url, params={"q": "zzz", "version": version}).status_code == 204
    assert shop.get(url, params={"q": "zzzz", "version": version}).status_code == 200
