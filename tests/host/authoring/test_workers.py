import pytest

from tests.servers import ok


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_worker_process_runs_a_function_of_the_agent(server, method):
    answer = ok(server.agent("desk").call("square", {"number": 7, "method": method}))

    assert answer["result"] == 49
