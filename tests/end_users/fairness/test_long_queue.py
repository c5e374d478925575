import pytest

# It counts the steps of SQLite's virtual machine, on rows that are never committed.
COUNT_STEPS = """
from django.db import connection, transaction
from sessions.lifecycle.scheduling import queue_order
from sessions.log.transaction import Transaction

with transaction.atomic():
    tx, steps = Transaction(), []
    tx.execute(
        "INSERT INTO agent_sessions_turn (uid, session_id, agent, direct, sender, state, "
        "first_index, resume_reason, node, created_at, run_ms, failure, input_tokens, "
        "output_tokens, queue_round, started_at) "
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000) "
        "SELECT 't' || i, 's' || i, 'long', false, 'token:a', "
        "CASE WHEN i > 10000 THEN 'ready' ELSE 'completed' END, 0, '', '', CURRENT_TIMESTAMP, "
        "0, '', 0, 0, i, CASE WHEN i <= 10000 THEN CURRENT_TIMESTAMP END FROM n"
    )
    connection.connection.set_progress_handler(lambda: steps.append(1), 1)
    agents = queue_order.waiting_agents(tx)
    front = queue_order.front(tx, "long", 2, generation="", without=["person:u"], visitors=True)
    rounds = [queue_order.next_round("long", False, sender) for sender in ("token:a", "token:b")]
    rounds = [tx.query(f"SELECT {sql}", *values)[0][0] for sql, values in rounds]
    connection.connection.set_progress_handler(None, 1)
    transaction.set_rollback(True)
print(agents, [turn.uid for turn in front], rounds)
print(len(steps))
"""


@pytest.mark.sqlite
def test_finding_the_next_turns_and_a_round_does_not_read_a_long_queue(small_site):
    found, steps = small_site.run_python(COUNT_STEPS).splitlines()

    assert found == "['long'] ['t10001', 't10002'] [20001, 10001]"
    assert int(steps) < 1000
