"""What a confined agent's processes can see and reach."""

import json
import shutil

import pytest

from agentserve.testing import call, say
from tests.deployments.confinement.conftest import SERVERS_OWN
from tests.deployments.confinement.survey import survey
from tests.deployments.operator import (
    INSTRUCTIONS,
    Repository,
    entry,
    failure,
    live,
    make_wheel,
    packed,
    tool,
)
from tests.git_host import git_host
from tests.servers import data, ok

pytestmark = pytest.mark.sandbox

MCP_SERVER = """
import json, sys
for request in map(json.loads, sys.stdin):
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "surveyor", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "look", "inputSchema": {"type": "object"}}]},
        "tools/call": {
            "content": [{"type": "text", "text": json.dumps([survey(), os.environ["GIVEN"][:6]])}]
        },
    }
    if "id" in request:
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        answer = {"result": results[request["method"]]} if request["method"] in results else unknown
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
BUILD_SCRIPT = """
import shutil, zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    shutil.copy(WHEEL, folder)
    with zipfile.ZipFile(os.path.join(folder, WHEEL), "a") as wheel:
        wheel.writestr("found_by_the_build.py", f"FOUND = {survey()!r}")
    return WHEEL
"""
EVAL = """
from agentserve import case

@case(tags=["smoke"])
async def test(t):
    assert survey() == EXPECTED, survey()
    await t.send("Hello")
    await t.judge("It greets.")
"""
REACH = """
import httpx, socket, urllib.request

def attempt(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error).__name__

def raw(host, port):
    with socket.create_connection((host, port)) as connection:
        connection.sendall(b"GET /ok HTTP/1.0\\r\\n\\r\\n")
        return connection.makefile().read()[-3:]

async def reach(ctx, host, port):
    url = f"http://{host}:{port}/ok"
    try:
        first = (await ctx.http.get(url)).text
    except Exception as error:
        first = type(error).__name__
    return [
        first,
        attempt(lambda: httpx.get(url).raise_for_status().text),
        attempt(lambda: urllib.request.urlopen(url).read().decode()),
        attempt(raw, host, port),
    ]
"""


def scripted_package(code, folder):
    """A dependency whose build script puts the result of `survey()` in `found_by_the_build`."""
    wheel = make_wheel(folder, "scripted", "1.0")
    backend = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    return {
        "requirements.txt": "./scripted\n",
        "scripted/pyproject.toml": backend,
        "scripted/backend.py": f"{code}\nWHEEL = {wheel.name!r}\n{BUILD_SCRIPT}",
        f"scripted/{wheel.name}": wheel.read_bytes(),
    }


def surveyor(paths, folder, expected):
    """An agent that surveys from a tool, an import, a build script, an MCP command and an eval."""
    code = survey(paths)
    command = 'command = ["python", "server.py"]\nenv = { GIVEN = "${GIVEN}" }\n'
    imports = f"{code}\nfrom found_by_the_build import FOUND\nprint('The import finds', survey())"
    return (
        INSTRUCTIONS
        | scripted_package(code, folder)
        | tool("look", "[survey(), FOUND]", imports)
        | tool("ask", 'ctx.sync.mcp.call("surveyor", "look", {}).text')
        | {
            "agent/agent.toml": 'secrets = ["GIVEN"]\ntools = ["shell"]\n',
            "agent/host_connections/surveyor.toml": command,
            "server.py": code + MCP_SERVER,
            "evals/look.py": f"{code}\nEXPECTED = {expected!r}\n{EVAL}",
        }
    )


@pytest.mark.parametrize("confined", [True, False], ids=["confined", "turned-off"])
def test_only_unconfined_code_finds_the_state_root_the_environment_and_other_agents(
    operator, out_of_reach, model, tmp_path, confined
):
    slug, expected = f"surveyor-{confined}", [] if confined else [*out_of_reach, *SERVERS_OWN]
    ok(operator.api.put("/secrets/GIVEN", json={"value": "stored-for-all"}))
    model.add(say("Hello!"), say('{"reason": "It does.", "met": true}'))

    source = packed(surveyor(out_of_reach, tmp_path, expected))
    switches = {"gate": True, "confined": confined}
    sent = ok(operator.trusted.post(f"/deployments/{slug}/upload", content=source, params=switches))

    generation = live(operator.outcome(slug, sent["generation"]))
    assert generation["gate"] == "passed"
    assert f"The import finds {expected}" in generation["log"]
    assert operator.call(slug, "look") == [expected, expected]
    assert json.loads(operator.call(slug, "ask")) == [expected, "stored"]


def test_with_egress_domains_every_library_reaches_only_what_is_listed(operator, hosts, model):
    places = [hosts.web.server_address, ("localhost", hosts.database.port)]
    places.append(hosts.unlisted.server_address)
    settings = f'egress_domains = ["127.0.0.2", "localhost:{hosts.database.port}"]\n'
    check = f"""{REACH}
from agentserve import case

@case(tags=["smoke"])
async def test(t):
    assert attempt(raw, *{places[2]}) == "ConnectionRefusedError"
    await t.send("Hello")
    t.succeeded()
"""
    [(name, code)] = tool("go", f"[await reach(ctx, *p) for p in {places}]", REACH).items()
    files = {name: code.replace("def go", "async def go")}
    files |= {"agent/agent.toml": settings, "evals/fenced.py": check} | INSTRUCTIONS
    model.add(say("Hello!"))

    live(operator.deploy("fenced", "upload", content=packed(files), params={"gate": True}))

    web, database, unlisted = operator.call("fenced", "go")
    assert web == ["/ok", "/ok", "/ok", "ConnectionRefusedError"]
    assert database == ["/ok"] * 4
    assert unlisted == ["EgressError", "HTTPStatusError", "HTTPError", "ConnectionRefusedError"]
    assert not hosts.unlisted.requests


def test_a_host_that_crashes_behind_the_proxy_says_how_and_comes_back_confined(operator):
    files = tool("crash", "os.kill(os.getpid(), 11)", "import os", options="")
    files |= tool("pid", "os.getpid()", "import os") | {"agent/agent.toml": "egress_domains = []"}
    live(operator.upload("crasher", files))

    crashed = ok(operator.site.agent("crasher", operator.own_token).call("crash"))

    assert crashed["isError"] and "signal 11" in str(crashed["result"])
    assert operator.call("crasher", "pid") == 2


def test_the_data_folder_outlasts_a_redeploy_is_backed_up_and_goes_with_the_agent(
    operator, tmp_path
):
    notes = "Path(os.environ['AGENTSERVE_DATA_DIR'], 'notes')"
    result = f"[{notes}.open('a').write('x'), {notes}.read_text(), {notes}.parent == Path.home()]"
    live(operator.upload("keeper", tool("note", result, "import os\nfrom pathlib import Path")))
    assert operator.call("keeper", "note") == [1, "x", True]

    live(operator.deploy("keeper", "redeploy"))
    assert operator.call("keeper", "note") == [1, "xx", True]

    assert "files/data/keeper/notes" in operator.backup(tmp_path)
    ok(operator.api.delete("/deployments/keeper"))
    assert not (operator.site.state_root / "data/keeper").exists()


def test_a_tool_shares_the_sessions_workspace_but_cannot_point_it_elsewhere(
    operator, model, tmp_path
):
    elsewhere = tmp_path / "elsewhere"
    (elsewhere / "theirs").mkdir(parents=True)
    (elsewhere / "note.txt").write_text("the operator's")
    swap = f"""
import os, shutil
def swap(workspace):
    shutil.rmtree(workspace)
    os.symlink({str(elsewhere)!r}, workspace)
    os.symlink({str(elsewhere / "theirs")!r}, workspace.with_name("theirs"))
"""
    files = tool("write", "(ctx.workspace / 'note.txt').write_text('its own')")
    live(operator.upload("mover", files | tool("move", "swap(ctx.workspace)", swap)))
    read = call("read", path="note.txt")
    model.add(call("write"), read, call("move"), read, say("Done."))

    chat = operator.agent("mover").start("Go")

    _, own, _, refused = data(chat.settle(), "action.result")
    assert "its own" in own["output"] and "outside the workspace" in refused["output"]
    assert "the operator's" not in chat.agent.get(f"{chat.path}/files/note.txt").text
    assert not [name for name in operator.backup(tmp_path) if name.endswith("locations.json")]
    ok(chat.agent.delete(chat.path))
    assert (elsewhere / "note.txt").exists()


def test_git_does_not_follow_a_link_that_a_tool_puts_in_a_checkouts_place(
    operator, model, tmp_path
):
    repository, elsewhere = Repository(tmp_path / "shop"), tmp_path / "elsewhere"
    repository.commit({"app.py": "price = 1\n"})
    edit = "(ctx.workspace / 'app.py').write_text('price = 2') and ctx.sync.checkout().diff()"
    swap = f"""
import shutil
def swap(ctx):
    checkout = ctx.sync.checkout()
    shutil.rmtree(ctx.workspace)
    ctx.workspace.symlink_to({str(elsewhere)!r})
    return checkout.diff()
"""
    with git_host(repository) as (url, _):
        settings = {"agent/agent.toml": f'runtime = "cloud"\ncloud.repos = ["{url}"]\n'}
        tools = tool("change", edit) | tool("move", "swap(ctx)", swap)
        live(operator.upload("coder", settings | tools))
        model.add(call("change"), say("Changed."), call("move"), say("Moved."))
        chat = operator.agent("coder").start("Change it")
        [changed] = data(chat.settle(), "action.result")
        shutil.copytree(operator.site.state_root / "workspaces/coder" / chat.id, elsewhere)
        (elsewhere / "key.txt").write_text("the operator's")

        _, moved = data(chat.send("Move it").settle(), "action.result")

    assert "+price = 2" in changed["output"]
    assert moved["status"] == "failed" and "the operator's" not in str(moved["output"])


def test_a_link_out_of_the_source_fails_the_build(operator):
    link = entry("agent/skills/key.md", b"2", str(operator.site.state_root / "secret.key"))

    assert "leads out of the folder" in failure(operator.upload("linker", {}, link))


def test_a_build_script_cannot_have_the_server_read_a_file_through_a_link(operator, tmp_path):
    (outside := tmp_path / "outside.py").write_text("print('A file of the', 'operator')\n")
    plant = f"""
import os
if not os.path.lexists("../agent/agent.py"):
    os.symlink({str(outside)!r}, "../agent/agent.py")
def survey():
    return os.listdir("../agent")
"""
    files = scripted_package(plant, tmp_path)
    files |= tool("found", "FOUND", "from found_by_the_build import FOUND")

    generation = live(operator.upload("planter", files))

    assert "agent.py" in operator.call("planter", "found")
    assert "A file of the operator" not in generation["log"]


def test_a_confined_pip_follows_the_servers_configuration_file(operator, tmp_path):
    for version in ("1.0", "2.0"):
        make_wheel(operator.wheels, "limited", version)
    (tmp_path / "limits.txt").write_text("limited<2\n")
    operator.pip_config.write_text(f"[install]\nconstraint = {tmp_path / 'limits.txt'}\n")
    try:
        generation = live(operator.upload("configured", {"requirements.txt": "limited"}))
    finally:
        operator.pip_config.write_text("")

    assert generation["packages"] == {"limited": "1.0"}
