"""Messages that share a commit are counted as if each had its own."""

import asyncio

import pytest

from agentserve.access.end_users.user_data import Subject
from agentserve.access.models import EndUser
from agentserve.sdk.users import User
from sessions.lifecycle.end_users import note_sender
from sessions.limits import turn_rates
from sessions.log import commit_delay
from sessions.log.transaction import Log, Transaction
from sessions.message import Message, MessageOptions
from sessions.models import TurnRate


def count_in_one_batch(*names):
    tx, seen = Transaction(), []
    rates, users = tx.shared(turn_rates.TurnRates), [Subject("shop", name) for name in names]
    for user in users[:-1]:  # The last one comes unannounced.
        rates.expect(user)
    for user in users:
        seen.append((rate := rates.lock(tx, user)).turns)
        turn_rates.count(tx, rate)
    tx.flush()
    return seen


@pytest.mark.django_db
def test_each_message_sees_its_senders_earlier_ones():
    assert count_in_one_batch("ann", "bo", "ann", "ann", "cy") == [0, 0, 1, 2, 0]
    assert count_in_one_batch("bo", "ann") == [1, 3]
    assert dict(TurnRate.objects.values_list("sender", "turns")) == {"ann": 4, "bo": 2, "cy": 1}


@pytest.mark.django_db
def test_a_sender_keeps_the_last_name_that_they_gave():
    for names in (["Old", "New", None], [None]):
        tx, log = Transaction(), Log("ses_a", "shop", "http", "me", False, None, "key")
        for name in names:
            user = User("ann", name, {})
            note_sender(tx, log, Message.from_text("person:ann", "Hi", MessageOptions(), user))
        tx.flush()
        assert list(EndUser.objects.values_list("principal", "name")) == [("person:ann", "New")]


def test_the_writer_waits_for_the_loops_work_but_not_for_a_loop_that_is_stuck(monkeypatch):
    async def main():
        loop, done = asyncio.get_running_loop(), []
        commit_delay.wait_for_loop(loop)  # The loop cannot run meanwhile.

        def writer():
            loop.call_soon_threadsafe(loop.call_soon, loop.call_soon, done.append, "work")
            commit_delay.wait_for_loop(loop)
            return list(done)

        monkeypatch.setattr(commit_delay, "_LONGEST_SECONDS", 30)
        assert await asyncio.to_thread(writer) == ["work"]

    asyncio.run(main())
