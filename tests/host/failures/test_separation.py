"""The server and a host each keep to their own code and their own calls."""

import os
import signal
import threading

import psutil
import pytest

from agentserve.testing import say
from tests.host.failures.lab import Lab, build_agents, is_gone, result
from tests.servers import eventually, ok


def test_a_host_imports_nothing_of_the_server_and_a_context_ends_with_its_call(lab):
    agent = lab.site.agent("fragile")
    imported = {name.partition(".")[0] for name in ok(agent.call("keep"))["result"]}
    assert "agentserve" in imported
    assert not imported & {"django", "sessions", "evals", "channels_app"}

    refused = ok(agent.call("keep"))
    assert refused["status"] == "failed"
    assert "This ctx belongs to a call that has ended" in refused["result"]


@pytest.mark.browser
def test_the_agents_page_follows_its_process(lab, page):
    lab.call("shaped", "read")
    lab.admin.share_login(page)
    page.goto(f"{lab.site.url}/admin/agents/shaped/")
    section = page.locator("#processes")
    section.get_by_text("of 2,048 MB").wait_for()
    section.get_by_text("Not confined").wait_for()
    os.kill(lab.call("shaped", "read")["result"], signal.SIGKILL)
    section.get_by_text("was ended by signal 9").wait_for()


def test_the_life_of_a_host(own_site, scripts, tmp_path):
    agents = build_agents(tmp_path, "fragile", "starting")
    for file in agents.glob("fragile/agent/**/*.py"):
        with file.open("a") as source:
            source.write(
                f"\nimport os\nopen(f'{tmp_path}/imported-{{os.getpid()}}', 'w').close()\n"
            )
    site = own_site(agents, scripts.model.env | {"AGENTSERVE_HOST_IDLE_SECONDS": "0.5"})
    lab = Lab(site, scripts)

    # An idle host leaves, unless it has an on_start.
    first = lab.call("fragile", "read")["result"]
    eventually(lambda: is_gone(first) and lab.figure("fragile", "processes") == 0)
    assert lab.figure("fragile", "restarts_total") == 0
    assert [lab.call("starting", "read")["result"]] == lab.pids("on_start")
    eventually(lambda: lab.figure("starting", "memory_bytes") > 5 * 2**20)
    assert lab.figure("starting", "cpu_seconds_total") > 0

    # It starts again while the model is being called.
    thinking = threading.Event()
    chat = scripts.start(site.agent("fragile"), "thinks", say("Done.", hold=thinking))
    eventually(lambda: lab.figure("fragile", "processes") == 1)
    thinking.set()
    chat.settle()

    # It dies with the server, even when it is blocked.
    chat = lab.turn("fragile", "save", "record saving", "block restarted")
    [second] = lab.pids("saving")
    servers = [site.server.pid]
    site.kill()
    site.start()
    assert is_gone(second)
    site.open_gate("restarted")
    assert result(chat)["status"] == "completed"

    # A terminal signals the server's group, and a service manager may signal every process.
    chat = lab.turn("fragile", "plain_write", "record last", "block stopping")
    [third] = lab.pids("last")
    servers.append(site.server.pid)
    assert os.getpgid(third) != os.getpgid(site.server.pid)
    for process in (psutil.Process(third), psutil.Process(site.server.pid)):
        process.terminate()
    eventually(lambda: not _listens(site.server.pid))
    site.open_gate("stopping")
    site.server.process.wait(60)
    eventually(lambda: is_gone(third))
    site.stop()
    site.start()
    assert result(chat)["output"] == third

    importers = {int(file.name.rpartition("-")[2]) for file in tmp_path.glob("imported-*")}
    assert {first, second, third} <= importers
    assert not importers & {*servers, site.server.pid}


def _listens(pid):
    return any(each.status == psutil.CONN_LISTEN for each in psutil.Process(pid).net_connections())
