import json
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest

from agentserve.harness.sandbox.confinement import PACKAGE, Confinement
from tests.loopback_servers import echo_server
from tests.processes import sleeper, sleeping
from tests.servers import eventually

pytestmark = pytest.mark.sandbox

_ATTEMPT = """\
import json, os, socket, sys
def attempt(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
def report(*values):
    print(json.dumps(values))
"""
_EITHER_NETWORK = pytest.mark.parametrize("egress", [None, ()], ids=["shared", "proxied"])


def start(confinement, command, env=None, **options):
    launch = confinement.launch(command, Path("/"), env)
    return subprocess.Popen(launch.command, env=launch.env, cwd=launch.cwd, **options)


def run(confinement, source, env=None, **options):
    command = [sys.executable, "-c", _ATTEMPT + textwrap.dedent(source)]
    with start(confinement, command, env, stdout=subprocess.PIPE, **options) as process:
        return json.loads(process.communicate()[0])


def test_it_reads_its_code_writes_its_folders_and_sees_nothing_beside_them(tmp_path):
    code, work, data, other = folders = [tmp_path / n for n in ("code", "work", "data", "other")]
    for folder in folders:
        folder.mkdir()
    source = f"""
        import agentserve, pydantic
        from pathlib import Path
        places = {[str(each) for each in (code, work, PACKAGE, sys.prefix + "/bin", "/tmp")]}
        written = [attempt(Path(p, "new").write_text, "x") == 1 for p in [*places, Path.home()]]
        report(written, sorted(os.listdir({str(tmp_path)!r})), os.listdir({str(PACKAGE.parent)!r}))
    """

    written, seen, checkout = run(Confinement((code,), (work,), data=data), source)

    assert written == [False, True, False, False, True, True]
    assert seen == ["code", "data", "work"] and other.exists()
    assert "agentserve" in checkout and not {"pyproject.toml", "tests"} & set(checkout)
    assert (work / "new").exists() and (data / "new").exists()


def test_a_private_folder_inside_a_readable_one_shows_only_the_agents_part(tmp_path):
    state = tmp_path / "state"
    (state / "code").mkdir(parents=True)
    (state / "secret.key").touch()
    confinement = Confinement((tmp_path, state / "code"), private=(state,))

    assert run(confinement, f"report(os.listdir({str(state)!r}))") == [["code"]]


@_EITHER_NETWORK
def test_it_has_only_the_given_variables_and_the_inherited_descriptors(egress, monkeypatch):
    monkeypatch.setenv("SERVERS_OWN", "kept-outside")
    ours, theirs = socket.socketpair()
    source = f"""
        import glob
        os.write({theirs.fileno()}, b"hello")
        everyones = [str(attempt(lambda: open(f).read())) for f in glob.glob("/proc/*/environ")]
        report(os.environ["GIVEN"], "kept-outside" in str(everyones), os.getpid())
    """
    given = {"GIVEN": "it's $HOME\n`id`"}

    with ours, theirs:
        found = run(Confinement(egress_domains=egress), source, given, pass_fds=[theirs.fileno()])
        assert ours.recv(10) == b"hello"
    assert found == [given["GIVEN"], False, 2]


@_EITHER_NETWORK
def test_all_of_its_processes_end_when_its_parent_is_killed(egress):
    command = sleeper()
    parent = f"""
import subprocess
from pathlib import Path
from agentserve.harness.sandbox.confinement import Confinement
command = ["sh", "-c", "setsid {command} & wait"]
launch = Confinement(egress_domains={egress}).launch(command, Path("/"))
subprocess.run(launch.command, env=launch.env)
"""
    with subprocess.Popen([sys.executable, "-c", parent]) as server:
        eventually(lambda: sleeping(command))
        started = psutil.Process(server.pid).children(recursive=True)
        server.kill()

    eventually(lambda: not any(map(_is_running, started)))


def _is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_every_library_reaches_the_listed_host_and_no_other():
    with echo_server("127.0.0.2") as listed, echo_server("127.0.0.3") as unlisted:
        addresses = [listed.server_address, unlisted.server_address]
        source = f"""
            import http.client, httpx, requests, urllib.request
            def tunnel(url):
                proxy = http.client.HTTPConnection(os.environ["HTTPS_PROXY"].removeprefix("http://"))
                proxy.set_tunnel(url.removeprefix("http://"))
                proxy.request("GET", "/a?b")
                return proxy.getresponse().read().decode()
            session, client = requests.Session(), httpx.Client()
            ways = [
                lambda url: client.get(url + "/a?b").text,
                lambda url: session.get(url + "/a?b").text,
                lambda url: urllib.request.urlopen(url + "/a?b").read().decode(),
                tunnel,
            ]
            report(
                *([attempt(way, url) for way in ways] for url in {[listed.url, unlisted.url]}),
                [attempt(socket.create_connection, a) for a in {addresses}],
                len(client.post({listed.url!r}, content=b"x" * 3_000_000).content),
            )
        """

        reached, refused, raw, echoed = run(Confinement(egress_domains=("127.0.0.2",)), source)

    assert reached == ["/a?b"] * 4 and echoed == 3_000_000
    assert all("may not reach 127.0.0.3. Its egress_domains allow 127.0.0.2." in r for r in refused)
    assert all(each.startswith("ConnectionRefusedError") for each in raw)
    assert not unlisted.requests


def test_a_host_with_a_port_is_forwarded_under_its_own_name():
    with echo_server() as named, echo_server("127.0.0.2") as numbered, echo_server() as unlisted:
        domains = (f"localhost:{named.port}", f"127.0.0.2:{numbered.port}")
        source = f"""
            import httpx
            def ask(host, port):
                with socket.create_connection((host, port)) as raw:
                    raw.sendall(b"GET /raw HTTP/1.0\\r\\n\\r\\n")
                    return raw.makefile().read()[-4:]
            report(
                ask("localhost", {named.port}),
                ask("127.0.0.2", {numbered.port}),
                attempt(ask, "localhost", {unlisted.port}),
                httpx.get("http://localhost:{unlisted.port}").status_code,
            )
        """

        by_name, by_number, raw, proxied = run(Confinement(egress_domains=domains), source)

    assert by_name == by_number == "/raw"
    assert raw.startswith("ConnectionRefusedError") and proxied == 403 and not unlisted.requests


def test_any_address_and_a_low_port_can_be_forwarded():
    """Nothing connects: the port is taken inside, which shows that it is being listened on."""
    source = 'report(open("/proc/net/tcp").read(), attempt(socket.socket().bind, ("192.0.2.7", 0)))'

    table, bound = run(Confinement(egress_domains=("192.0.2.7:587",)), source)

    assert f"070200C0:{587:04X}" in table and bound is None
