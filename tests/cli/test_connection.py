import json
import os
import signal
import socket
import threading
from functools import partial

import pytest

from agentserve import serve
from agentserve.testing import call, say
from tests.cli.shell import agentserve, printed, read_until, started, write_shop

pytestmark = pytest.mark.sqlite

ADD = ["call", "add", "--input", '{"a": 1, "b": 2}']


@pytest.fixture
def dead_url():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


@pytest.fixture(scope="module")
def multi_agent_site(tmp_path_factory, shop_model, databases):
    folder = tmp_path_factory.mktemp("agents")
    databases.copy_sqlite(folder / ".agentserve")
    write_shop(folder / "north")
    write_shop(folder / "south")
    write_shop(folder / "broken", **{"tools/add.py": "def add(:\n"})
    with serve(folder, bearer_token="open-sesame", env=shop_model.env) as server:
        yield server


def test_a_command_inside_a_served_folder_reaches_that_server(multi_agent_site):
    inside = multi_agent_site.state_root.parent / "south"
    answer = printed(agentserve(*ADD, "--bearer-token", "open-sesame", "--json", cwd=inside))
    assert answer["result"] == 3 and not (inside / ".agentserve").exists()


def test_an_approval_outlasts_the_temporary_server_that_asked_for_it(own_shop, tmp_path, model):
    shop, ledger = own_shop, tmp_path / "ledger"
    model.add(call("refund", ledger=str(ledger)), say("Refunded."))
    parked = printed(agentserve("run", "-m", "Refund me", "--dir", shop, env=model.env, code=1))
    approve = ["approvals", "approve", parked["approvals"][0]["callId"], "--dir", shop]

    write_shop(shop, **{"tools/add.py": "def add(:\n"})
    assert "add.py:1" in agentserve(*approve, env=model.env, code=1).stderr
    write_shop(shop)
    assert agentserve(*approve, env=model.env).stdout == "Refunded.\n"
    assert ledger.read_text() == "refund\n"


def test_commands_started_together_share_one_state_root(tmp_path, model):
    shop = write_shop(tmp_path / "shop")
    model.add(say("Hello."), say("Hello."))
    run = partial(started, "run", "-m", "Hi", cwd=shop, env=model.env)
    with run() as first, run() as second:
        outputs = [process.communicate(timeout=100) for process in (first, second)]
    assert (first.returncode, second.returncode) == (0, 0), outputs
    assert [json.loads(output)["response"] for output, _ in outputs] == ["Hello.", "Hello."]


def test_run_takes_over_when_the_folders_server_is_killed_in_mid_turn(own_shop, model):
    shop, hold = own_shop, threading.Event()
    model.add(call("add", a=1, b=2), say("Half a reply", hold=hold), say("Three."))
    with (
        serve(shop, env=model.env) as server,
        started("run", "-m", "1 + 2?", cwd=shop, env=model.env) as run,
    ):
        model.wait_for_requests(2)
        read_until(run.stderr, "[completed] add")
        os.kill(server.pid, signal.SIGKILL)
        output, progress = run.communicate(timeout=90)
    hold.set()

    assert run.returncode == 0, progress
    assert json.loads(output)["response"] == "Three."
    assert len(json.loads(output)["toolCalls"]) == 1
    assert "[call]" not in progress


def test_chat_picks_up_its_stream_after_the_server_at_a_url_restarts(own_shop, tmp_path, model):
    shop, hold = own_shop, threading.Event()
    model.add(say("Half a reply", hold=hold), say("The whole reply."))
    with (
        serve(shop, mode="single", shutdown_grace_seconds=0, env=model.env) as first,
        started("chat", "--url", first.url, cwd=tmp_path) as chat,
    ):
        print("Hello", file=chat.stdin, flush=True)
        read_until(chat.stdout, "Half ")
        first.close()
        with serve(shop, mode="single", port=first.url.rpartition(":")[2], env=model.env):
            output, progress = chat.communicate(timeout=90)
    hold.set()

    assert output == "\nThe whole reply.\n"
    assert "withdrawn" in progress


def test_loopback_traffic_ignores_a_proxy_in_the_environment(cli, dead_url):
    proxies = {"http_proxy": dead_url, "all_proxy": dead_url, "no_proxy": "", "NO_PROXY": ""}
    assert printed(cli(*ADD, env=proxies))["result"] == 3


def test_a_url_where_nothing_listens_fails_with_that_cause(dead_url):
    assert f"Cannot reach {dead_url}" in agentserve(*ADD, "--url", dead_url, code=1).stderr


def test_a_server_that_cannot_start_fails_with_its_own_message(shop, tmp_path):
    (tmp_path / "file").touch()
    done = agentserve(*ADD, "--dir", shop, "--state-root", tmp_path / "file" / "state", code=1)
    assert done.stderr.startswith("Error: Cannot use")


def test_a_missing_token_names_the_flag(multi_agent_site):
    assert (
        "--bearer-token"
        in agentserve(*ADD, "--url", f"{multi_agent_site.url}/north", code=1).stderr
    )


def test_an_agent_is_chosen_by_slug_or_by_its_url(multi_agent_site):
    env = {"AGENTSERVE_BEARER_TOKEN": "open-sesame", "AGENTSERVE_URL": multi_agent_site.url}
    assert "--slug: broken, north, south" in agentserve(*ADD, env=env, code=2).stderr
    assert printed(agentserve(*ADD, "--slug", "south", env=env))["result"] == 3
    assert (
        printed(agentserve(*ADD, "--url", f"{multi_agent_site.url}/north/", env=env))["result"] == 3
    )
    assert "add.py:1" in agentserve(*ADD, "--slug", "broken", env=env, code=1).stderr


def test_listings_cover_every_agent_even_beside_a_broken_one(multi_agent_site, model, tmp_path):
    target = ["--url", multi_agent_site.url, "--bearer-token", "open-sesame"]
    model.add(say("Hello."), say("Hello again."))
    north, south = (
        printed(agentserve("run", "-m", "Hi", "--slug", slug, *target, cwd=tmp_path))["sessionId"]
        for slug in ("north", "south")
    )

    listed = printed(agentserve("sessions", "--json", *target))["sessions"]
    assert [session["sessionId"] for session in listed] == [south, north]
    assert printed(agentserve("cost", "--json", *target))["usage"]["inputTokens"] == 20
    assert printed(agentserve("cost", south, "--json", *target))["usage"]["inputTokens"] == 10
    assert printed(agentserve("approvals", "--json", *target)) == {"approvals": []}
