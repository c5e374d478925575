"""Replies that stream at the same time share their commits, and nothing else."""

import json
from dataclasses import replace

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.db import IntegrityError, transaction

from agentserve.sdk.events import MessageAppended
from agentserve.testing import say
from sessions.history.messages import History
from sessions.lifecycle.queue import Claim
from sessions.log.records import read_records
from sessions.log.transaction import Log, Transaction
from sessions.models import Session
from sessions.turns import journal
from tests.servers import data


def test_replies_that_stream_together_each_keep_their_own_words(shop, model):
    texts = [" ".join(f"{letter}{n}" for n in range(30)) for letter in "abc"]
    model.add(*[say(text, delay=0.01) for text in texts])
    streamed = []
    for events in [chat.settle() for chat in [shop.start("Go") for _ in texts]]:
        streamed.append("".join(each["delta"] for each in data(events, "message.appended")))
        assert streamed[-1] == data(events, "turn.completed")[0]["result"]
    assert sorted(streamed) == texts


class WriterInTheTestsThread:
    """The writer's own thread could not see the test's transaction."""

    commits = 0

    def run(self, change, *session_ids):
        with transaction.atomic():
            tx = Transaction()
            tx.lock(session_ids)
            change(tx)
            tx.flush()
        self.commits += 1

    async def arun(self, change, *session_ids):
        await sync_to_async(self.run)(change, *session_ids)


@pytest.fixture
def writer(db, monkeypatch):
    monkeypatch.setattr(journal, "writer", writer := WriterInTheTestsThread())
    return writer


@pytest.fixture
def journals(writer):
    logs = [Log(f"ses_{n}", "shop", "http", "me", False, None, n, claim=n) for n in "abc"]
    for log in logs:
        log.wake(Session.Status.RUNNING)
    writer.run(lambda tx: [tx.create(log, "") for log in logs])
    writer.commits = 0
    claims = [Claim(log.claim, "turn_a", None, replace(log), None) for log in logs]
    return [journal.Journal(claim, History()) for claim in claims]


def write(journals, text):
    writes = {each: [MessageAppended(message_id="msg_a", delta=text)] for each in journals}
    return async_to_sync(journal.write_together)(writes)


def stored(journals):
    logs = [read_records(each.claim.log.id) for each in journals]
    return ["".join(json.loads(record.data)["delta"] for record in log) for log in logs]


def test_one_commit_serves_every_turn_that_still_has_its_claim(writer, journals):
    Session.objects.filter(id="ses_b").update(claim="another")
    assert write(journals, "x") == {}
    assert (stored(journals), writer.commits) == (["x", "", "x"], 1)
    assert [each.history.next_index for each in journals] == [1, 0, 1]


def test_a_turn_whose_write_fails_does_not_fail_the_others(journals):
    write(journals, "x")
    Session.objects.filter(id="ses_b").update(next_index=0)
    errors = write(journals, "y")
    assert {each: type(error) for each, error in errors.items()} == {journals[1]: IntegrityError}
    assert stored(journals) == ["xy", "x", "xy"]
