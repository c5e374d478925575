"""Commands under a real server: stop, its death, direct calls, and who may approve."""

import pytest

from agentserve.harness.workspace.writes import write_files
from agentserve.testing import call, say
from tests.processes import sleeper, sleeping
from tests.servers import Chat, data, error_of, eventually, ok

pytestmark = pytest.mark.sandbox

SCRIPT = "from agentserve import ScriptTool\nit = ScriptTool(description='Sums.', script='echo 3')"
RUN = '''
from agentserve import tool

@tool(effect="read", timeout=100)
def run(ctx, command: str, options: dict = {}):
    """Runs."""
    return ctx.sync.shell(command, **options)
'''
SETTINGS = {
    "boxed": "tools = ['shell']\nworkspace_dir = '..'\nsandbox.processes = 99",
    "bare": "tools = ['shell']\nsandbox = false",
    "deferring": "tools = ['shell']\n"
    "approvals.shell = { when = 'command != \"cat *\"', wait = false }",
    "gated": "tools = ['ls']\napprove_tools = ['ls']",
}


@pytest.fixture(scope="module")
def command_site(make_site, tmp_path_factory):
    agents = tmp_path_factory.mktemp("agents")
    for slug, settings in SETTINGS.items():
        write_files(agents / slug / "agent", {"instructions.md": "Work.", "agent.toml": settings})
    write_files(agents, {"boxed/agent/tools/sum.py": SCRIPT, "boxed/.env": "FROM_FILE=needle"})
    write_files(agents, {"boxed/agent/tools/run.py": RUN})
    site = make_site(agents, env={"FROM_HOST": "needle"}, fresh=True)
    yield site
    site.close()


def test_a_turn_runs_commands_that_see_no_secret_no_state_and_not_the_server(command_site, model):
    look = f"env; cat boxed/.env {command_site.state_root}/secret.key; : < /dev/tcp/127.0.0.1/"
    model.add(
        call("shell", command=look + str(command_site.flags["port"])), call("sum"), say("Done.")
    )

    shell, script = data(command_site.agent("boxed").start("Go").settle(), "action.result")

    assert "needle" not in shell["output"] and script["output"] == 3
    for refusal in ("Permission denied", "No such file", "Connection refused"):
        assert refusal in shell["output"]


def test_a_command_that_did_not_wait_runs_in_the_sandbox_on_the_old_files(command_site, model):
    model.add(call("shell", command="pwd; cat bill | tee paid"), say("Asked."), say("Noted."))
    model.add(call("shell", command="cat *"), say("Done."))
    chat = command_site.agent("deferring").start("Pay", workspaceFiles={"bill": "10\n"})
    [asked] = data(chat.settle(), "approval.requested")
    chat.send("More", workspaceFiles={"bill": "9999\n"}).settle()

    approver = command_site.agent("deferring", command_site.create_token("clerk", "approve"))
    ok(Chat(approver, chat.accepted).decide(asked["callId"], "approve"))

    outputs = [each["output"] for each in data(chat.settle(), "action.result")]
    assert outputs == ["/workspace\n10\n", "9999\n10\n"]


def test_the_agents_page_shows_the_limits_of_commands(command_site):
    page = command_site.agent("boxed").get(f"{command_site.url}/boxed/playground?view=agent").text
    assert "600 s of CPU time, 99 processes and 2,048 MB of disk" in page


def test_a_script_tool_takes_no_direct_call_and_a_dry_run_runs_no_command(command_site, model):
    agent = command_site.agent("boxed")
    assert error_of(agent.call("sum")) == (400, "invalid_request")
    assert "/v1/tools/sum" not in ok(agent.get("/openapi.json"))["paths"]
    assert ok(agent.call("shell", {"command": "pwd; ls"}))["result"] == "/workspace\n"

    model.add(call("shell", command="touch made"), say("Done."))
    [result] = data(agent.start("Go", dryRun=True).settle(), "action.result")
    assert result["stubbed"] and not (command_site.path / "made").exists()


def test_while_a_command_could_reach_the_server_approving_needs_a_credential(command_site, model):
    model.add(call("ls"), say("Done."))
    chat = command_site.agent("gated").start("Go")
    call_id = chat.wait_for("approval.requested")["callId"]

    for refused in (chat.decide(call_id, "approve"), chat.agent.call("ls")):
        assert error_of(refused) == (401, "unauthenticated") and "with network" in refused.text
    approver = command_site.agent("gated", command_site.create_token("boss", "approve"))
    ok(approver.post(f"{chat.path}/approvals/{call_id}", json={"decision": "approve"}))
    chat.wait_for("turn.completed")


def test_commands_die_on_a_stop_and_with_the_server_and_are_not_run_again(command_site, model):
    def begin(slug):
        sleep = sleeper()
        detach = "setsid" if slug == "boxed" else ""
        model.add(call("shell", command=f"({detach} {sleep} &); {sleep}"))
        chat = command_site.agent(slug).start("Go")
        eventually(lambda: sleeping(sleep) == 2)
        return chat, sleep

    chat, sleep = begin("boxed")
    ok(chat.post("/stop"))
    eventually(lambda: not sleeping(sleep))

    running = [begin("boxed"), begin("bare")]
    command_site.kill()
    eventually(lambda: not any(sleeping(sleep) for _, sleep in running))
    model.add(say("Lost."), say("Lost."))
    command_site.start()
    for chat, _ in running:
        chat.wait_for("turn.completed")
        assert chat.wait_for("action.result")["status"] == "unknown"


def test_a_tool_runs_a_command_in_the_same_sandbox_with_ctx_shell(command_site, model):
    def run(command, **options):
        return ok(command_site.agent("boxed").call("run", {"command": command, "options": options}))

    done = run("cat; echo ${FROM_HOST-none}; touch made", input="é ")["result"]
    assert (done["status"], done["output"]) == (1, "é none\n") and "Read-only" in done["errors"]
    assert run("touch made && rm made", writes=True)["result"]["status"] == 0
    assert "its limit of 0.2 s" in str(run("sleep 100", seconds=0.2))

    model.add(call("run", command=(waiting := sleeper())))
    chat = command_site.agent("boxed").start("Go")
    eventually(lambda: sleeping(waiting))
    ok(chat.post("/stop"))
    eventually(lambda: not sleeping(waiting))
