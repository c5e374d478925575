import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from django.db import IntegrityError, connection, transaction

from agentserve.web import pool, sql

pytestmark = pytest.mark.django_db

COUNT = "SELECT COUNT(*) FROM agent_sessions_spend WHERE sender = %s AND at < %s"


def test_a_value_stays_a_value():
    assert sql.query("SELECT %s, %s", "100%s ? $1 '", 7) == [("100%s ? $1 '", 7)]


def test_lists_of_any_length_need_only_a_few_statements():
    lists = [[str(n) for n in range(length)] for length in range(901)]
    assert all(set(sql.padded(each)) == set(each) for each in lists)
    assert len({len(sql.padded(each)) for each in lists}) == 12


def test_an_error_is_djangos_own():
    with pytest.raises(IntegrityError), transaction.atomic():
        sql.query("INSERT INTO agent_sessions_turnrate (agent) VALUES (%s)", "shop")


@pytest.mark.postgres
def test_a_repeated_statement_is_prepared_once():
    for sender in "abcd":
        assert sql.query(COUNT, sender, datetime.now(UTC)) == [(0,)]
    prepared = sql.query("SELECT statement FROM pg_prepared_statements")
    assert prepared.count((COUNT % ("$1", "$2"),)) == 1


@pytest.mark.postgres
def test_a_request_thread_replaces_a_connection_that_the_database_has_ended(monkeypatch):
    def in_pool(function, *arguments):
        return caller.submit(asyncio.run, pool.in_pool(function, *arguments)).result()

    with ThreadPoolExecutor(1) as caller, ThreadPoolExecutor(1) as thread:
        monkeypatch.setattr(pool, "_pool", thread)
        for _ in range(2):
            [(first,)] = in_pool(sql.query, "SELECT pg_backend_pid()")
        assert sql.query("SELECT pg_terminate_backend(%s, 30000)", first) == [(True,)]
        assert in_pool(sql.query, "SELECT pg_backend_pid()") != [(first,)]
        in_pool(lambda: connection.close())
