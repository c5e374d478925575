import contextvars
import logging
import threading

import pytest
from django.db import connection

from agentserve import logs
from agentserve.deployments import runtime_logs
from agentserve.deployments.models import LogLine
from agentserve.deployments.runtime_logs import KEPT_LINES, MAX_LINE_CHARS, read
from agentserve.masking.maskers import register
from tests.servers import eventually

pytestmark = pytest.mark.django_db(transaction=True)

server = logging.getLogger("agentserve.server")
own = logging.getLogger("agentserve.agent.one")


def messages(slug, **options):
    """An agent's lines, once all that was logged is stored."""
    eventually(lambda: all(thread.name != "runtime-logs" for thread in threading.enumerate()))
    return [line.message for line in read(slug, **options)]


def test_a_line_belongs_to_the_agent_that_is_bound_named_or_logging():
    def in_a_turn():
        logs.bind(agent="one", sessionId="ses_1", turnId="turn_1")
        logging.getLogger("some.library").warning("Bound", extra={"agent": "two"})

    contextvars.copy_context().run(in_a_turn)
    own.getChild("billing").info("By %s", "name")
    server.info("Extra", extra={"agent": "two"})
    server.info("Nobody's")

    assert (messages("one"), messages("two")) == (["Bound", "By name"], ["Extra"])
    first = read("one")[0]
    assert (first.level, first.session_id, first.turn_id) == ("warning", "ses_1", "turn_1")
    assert not LogLine.objects.filter(message="Nobody's")


def test_a_reader_gets_the_latest_lines_and_then_follows():
    for number in range(5):
        own.info("%d", number)
    assert messages("one", limit=2) == ["3", "4"]
    assert messages("one", after_id=read("one")[0].id, limit=2) == ["1", "2"]
    assert messages("one", after_id=read("one")[-1].id) == []


def test_a_flood_pushes_out_only_that_agents_oldest_lines():
    server.info("Quiet", extra={"agent": "two"})
    own.info("Oldest")
    assert messages("one") == ["Oldest"]
    for number in range(KEPT_LINES + 5):
        own.info("%d", number)
    assert messages("one", limit=2 * KEPT_LINES) == [str(n + 5) for n in range(KEPT_LINES)]
    assert messages("two") == ["Quiet"]


def test_a_long_line_is_masked_before_it_is_cut_and_keeps_its_cause():
    register("LONG", "Qx" * MAX_LINE_CHARS)
    own.error("%s\x00\ud800%s", "Qx" * MAX_LINE_CHARS, "." * 50_000, exc_info=ValueError("Why"))
    (line,) = messages("one")
    assert line.startswith("[secret LONG]\ufffd\ufffd...") and line.endswith("ValueError: Why")
    assert len(line) <= MAX_LINE_CHARS and "characters left out" in line


def test_a_database_that_refuses_lines_does_not_reach_whoever_logs(caplog):
    table = LogLine._meta.db_table
    connection.cursor().execute(f"ALTER TABLE {table} RENAME TO away")
    try:
        own.info("Lost")
        eventually(lambda: any(r.name == runtime_logs.logger.name for r in caplog.records))
    finally:
        connection.cursor().execute(f"ALTER TABLE away RENAME TO {table}")
    own.info("Kept")
    assert messages("one") == ["Kept"]
