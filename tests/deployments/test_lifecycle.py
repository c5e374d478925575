import psutil
import pytest

from tests.deployments.operator import INSTRUCTIONS, Repository, live, make_wheel, tool
from tests.deployments.traffic import kept_alive, load, reply
from tests.servers import error_of, eventually, ok

KEY = "a-key-for-the-bank"


def bank(edition):
    result = f"f'{edition} {{ledger.VERSION}} {{len(ctx.secrets[NAME])}}'"
    imports = "import ledger\nNAME = 'BANK_KEY'"
    return tool("edition", result, imports) | tool("pay", result, imports, "needs_approval=True")


@pytest.mark.timeout(300)
def test_ten_redeploys_under_load_fail_no_request_and_spare_a_parked_approval(
    operator, tool_calling_model, tmp_path
):
    make_wheel(operator.wheels, "ledger", "1.0")
    repository = Repository(tmp_path)
    project = {
        "pyproject.toml": '[project]\ndependencies = ["django-agentserve", "ledger"]\n',
        "agent/agent.toml": 'secrets = ["BANK_KEY"]\n',
    }
    repository.commit(INSTRUCTIONS | project | bank(1))
    operator.set_secret("bank", "BANK_KEY", KEY)
    live(operator.deploy("bank", "git", json={"url": str(tmp_path)}))
    agent = operator.agent("bank")
    parked = agent.start("pay")
    call_id = parked.wait_for("approval.requested")["callId"]

    with load(
        kept_alive(operator, "bank", "edition"), lambda: reply(agent.start("edition"))
    ) as got:
        for edition in range(2, 12):
            commit = repository.commit(bank(edition))
            assert live(operator.deploy("bank", "redeploy"))["commit"] == commit
            eventually(lambda n=edition: f"{n} 1.0 {len(KEY)}" in got)

    assert set(got) == {f"{edition} 1.0 {len(KEY)}" for edition in range(1, 12)}
    operator.approve(parked, call_id)
    assert reply(parked) == f"1 1.0 {len(KEY)}"
    assert reply(parked.send("edition")) == f"11 1.0 {len(KEY)}"


def test_a_host_ends_once_nothing_uses_its_generation(operator, tool_calling_model):
    files = tool("gated", "os.getpid()", "import os", "needs_approval=True")
    files |= tool("pid", "os.getpid()", "import os")
    operator.unconfined.add("lean")
    live(operator.upload("lean", files))
    first, parked = operator.call("lean", "pid"), operator.agent("lean").start("gated")
    call_id = parked.wait_for("approval.requested")["callId"]
    live(operator.upload("lean", files))
    second = int(reply(operator.agent("lean").start("pid")))
    live(operator.upload("lean", files))
    third = operator.call("lean", "pid")

    eventually(lambda: not psutil.pid_exists(second))
    operator.approve(parked, call_id)
    assert int(reply(parked)) == first
    eventually(lambda: not psutil.pid_exists(first))
    assert operator.call("lean", "pid") == third


def test_a_call_with_wait_false_runs_on_its_own_generation_though_a_deploy_removed_it(
    operator, tool_calling_model
):
    imports, options = "from agentserve import Approval", "needs_approval=Approval(wait=False)"
    live(operator.upload("later", tool("pay", "'first edition'", imports, options)))
    chat = operator.agent("later").start("pay")
    call_id = chat.wait_for("approval.requested")["callId"]
    chat.settle()
    live(operator.upload("later", tool("edition", "'second edition'")))
    assert reply(chat.send("edition")) == "second edition"
    operator.approve(chat, call_id)
    assert '"status": "completed", "output": "first edition"' in reply(chat)


def test_delete_removes_the_files_and_frees_the_slug(operator):
    archives = operator.site.state_root / "archives"
    before = set(archives.glob("*"))
    live(operator.upload("passing", tool("edition", "1")))
    old = operator.agent("passing")

    ok(operator.api.delete("/deployments/passing"))

    assert set(archives.glob("*")) <= before
    assert live(operator.upload("passing", tool("edition", "2")))["number"] == 1
    assert operator.call("passing", "edition") == 2
    assert error_of(old.call("edition")) == (401, "unauthenticated")
