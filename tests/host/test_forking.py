"""A host that the fork server made behaves as a fresh process does."""

import os
import signal
import subprocess
import sys
from contextlib import closing, suppress

import psutil
import pytest

from tests.processes import sleeper, sleeping
from tests.servers import eventually, ok

PROBE = '''
import os, random, signal, subprocess, sys, time
from agentserve import tool

FIRST_DRAW = random.random()

@tool(effect="write")
def probe(start: str = "", write: str = "", exit: int = 0, end_by: int = 0) -> dict:
    """Describes its process."""
    if start:
        subprocess.Popen(start.split())
    os.write(2, write.encode())
    if exit:
        os._exit(exit)
    if end_by:
        os.kill(os.getpid(), end_by)
    return {
        "pid": os.getpid(),
        "draw": FIRST_DRAW,
        "env": sorted(os.environ),
        "child_env": subprocess.check_output(["printenv", "SHOP_REGION"], text=True),
        "child_status": subprocess.call(["sh", "-c", "exit 3"]),
        "on_child": int(signal.getsignal(signal.SIGCHLD)),
        "zone": [os.environ["TZ"], time.tzname[0]],
        "input": sys.stdin.read(),
    }
'''
SLUGS = ("one", "two", "exits", "third")
SERVERS_OWN = {
    "AGENTSERVE_SECRET_KEY": "a key that only the server may have" * 2,
    "AGENTSERVE_OIDC_CLIENT_SECRET": "the secret with which staff sign in",
    "AGENTSERVE_FILE_STORAGE": '{"BACKEND": "django.core.files.storage.InMemoryStorage"}',
}
ENV = {"SHOP_REGION": "north", "TZ": "JST-9", **SERVERS_OWN}


def write_agents(folder, *slugs):
    for slug in slugs:
        (folder / slug / "agent/tools").mkdir(parents=True)
        (folder / slug / "agent/instructions.md").write_text("Help.")
        (folder / slug / "agent/tools/probe.py").write_text(PROBE)
    return folder


@pytest.fixture(scope="module")
def forked(make_site, tmp_path_factory):
    folder = write_agents(tmp_path_factory.mktemp("forked"), *SLUGS)
    with closing(make_site(folder, ENV)) as site:
        yield site


def probe(site, slug, **input):
    return ok(site.agent(slug).call("probe", input))["result"]


def host_of(site, slug):
    return psutil.Process(probe(site, slug)["pid"])


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_hosts_come_from_one_process_that_has_no_thread_and_none_of_the_environment(forked):
    maker = host_of(forked, "one").parent()
    assert {host_of(forked, slug).parent() for slug in SLUGS} == {maker}
    assert maker.ppid() == forked.server.pid
    assert maker.num_threads() == 1
    assert not maker.environ().keys() & {*ENV, "OPENAI_API_KEY"}


def test_each_host_has_its_own_environment_group_descriptors_and_random_numbers(forked):
    one, two = probe(forked, "one"), probe(forked, "two")
    assert one["draw"] != two["draw"]
    assert not SERVERS_OWN.keys() & one["env"]
    assert (one["child_env"], one["child_status"]) == ("north\n", 3)
    assert (one["on_child"], one["input"]) == (signal.SIG_DFL, "")
    assert one["zone"] == ["UTC", "UTC"]  # Django has set it since the fork server's start.
    processes = [one["pid"], two["pid"], psutil.Process(one["pid"]).ppid(), forked.server.pid]
    assert len({os.getpgid(pid) for pid in processes}) == 4
    assert psutil.Process(one["pid"]).num_fds() == psutil.Process(two["pid"]).num_fds()


def test_what_a_host_writes_to_its_descriptors_reaches_the_servers_log(forked):
    probe(forked, "one", write="written past sys.stderr\n")
    eventually(lambda: "written past sys.stderr" in forked.server.log)


@pytest.mark.parametrize(
    ("input", "told"), [({"exit": 7}, "status 7"), ({"end_by": signal.SIGUSR1}, "signal 10")]
)
def test_the_server_learns_how_a_host_ended_and_ends_what_it_started(forked, input, told):
    command = sleeper()
    assert told in forked.agent("exits").call("probe", {"start": command, **input}).text
    eventually(lambda: not sleeping(command))


def test_a_dead_fork_server_is_replaced_and_its_hosts_go_on(forked):
    kept, ending = host_of(forked, "one"), host_of(forked, "third")
    maker = kept.parent()
    maker.kill()
    eventually(lambda: "fork server ended with status -9" in forked.server.log)
    forked.agent("third").call("probe", {"exit": 1})
    assert host_of(forked, "third").parent().ppid() == forked.server.pid
    assert has_ended(ending)
    assert host_of(forked, "one") == kept


def test_hosts_and_all_that_they_started_end_with_a_server_that_is_killed(own_site, tmp_path):
    site, command = own_site(write_agents(tmp_path, "one"), ENV), sleeper()
    psutil.Process(probe(site, "one", start=command)["pid"]).suspend()  # It cannot leave by itself.
    processes = psutil.Process(site.server.pid).children(recursive=True)
    assert sleeping(command)
    os.kill(site.server.pid, signal.SIGKILL)
    eventually(lambda: all(map(has_ended, processes)))


def test_a_fork_server_with_no_host_leaves_when_idle():
    script = """
import socket, sys
from agentserve.host.child import fork_server
ours, theirs = socket.socketpair()
fork_server.IDLE_SECONDS = 0.01
fork_server.serve(theirs.detach())
sys.exit("It became a host.")
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
