"""When a deployed agent's host starts and ends, on a server that these tests restart."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.deployments.operator import Operator, failure, live, make_wheel, tool
from tests.servers import eventually, ok

STORED = """
from agentserve.deployments.models import Generation
rows = Generation.objects.filter(deployment__slug={slug!r})
"""


@pytest.fixture(scope="module")
def operator(make_site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    operator = Operator(make_site, folder, {"SHOP_TONE": "polite"}, confined=False)
    yield operator
    operator.site.close()


def noting_imports(file):
    """A tool whose file adds a line to `file` each time that it is imported."""
    return tool(
        "pid", "os.getpid()", f"import os\nprint(os.getpid(), file=open({str(file)!r}, 'a'))"
    )


def imports(file):
    return [int(pid) for pid in file.read_text().split()]


def restart(operator, **env):
    operator.site.stop()
    operator.site.env |= env
    operator.site.start()


def info(operator, slug):
    return ok(operator.site.agent(slug, operator.own_token).get("/info"))


def on_rows(operator, slug, statement):
    return operator.site.run_python(STORED.format(slug=slug) + statement)


def test_a_start_imports_only_what_may_have_changed(operator, tmp_path):
    toned = "import os\nfrom agentserve import Agent\nagent = Agent(name=os.environ['SHOP_TONE'])"
    (text := tmp_path / "text").write_text("Monday.")
    dated = {"agent/instructions.py": f"instructions = open({str(text)!r}).read"}
    for slug in ("plain", "earlier", "damaged"):
        live(operator.upload(slug, noting_imports(tmp_path / slug)))
    live(operator.upload("toned", {"agent/agent.py": toned}))
    live(operator.upload("dated", dated, instructions={}))
    assert "polite" not in on_rows(operator, "toned", "print(rows.get().manifest)")
    on_rows(operator, "earlier", "rows.update(manifest='')")
    on_rows(operator, "damaged", "rows.update(manifest='nonsense')")
    text.write_text("Tuesday.")

    def counts():
        return [len(imports(tmp_path / slug)) for slug in ("plain", "earlier", "damaged")]

    assert counts() == [2, 2, 2]  # The build, and going live.
    restart(operator, SHOP_TONE="curt")

    assert counts() == [2, 3, 3]
    assert info(operator, "toned")["name"] == "curt"
    assert "Tuesday." in info(operator, "dated")["instructions"]
    assert "pid" in [each["name"] for each in info(operator, "plain")["tools"]]
    eventually(lambda: not psutil.pid_exists(imports(tmp_path / "earlier")[-1]))

    restart(operator, UNREAD="changed")
    assert counts() == [2, 3, 3]
    assert operator.call("plain", "pid") == imports(tmp_path / "plain")[2]

    operator.site.manage("rotate_key")
    assert on_rows(operator, "plain", "print(repr(rows.get().manifest))") == "''"


def test_a_rollback_must_load_although_its_manifest_is_stored(operator, tmp_path):
    (needed := tmp_path / "needed").touch()
    live(
        operator.upload("fragile", tool("pid", "os.getpid()", f"import os; open({str(needed)!r})"))
    )
    pid = operator.call("fragile", "pid")
    live(operator.upload("fragile", tool("edition", "2")))
    eventually(lambda: not psutil.pid_exists(pid))
    needed.unlink()

    operator.deploy("fragile", "rollback", json={})

    problem = operator.state("fragile")["problem"]
    assert "rollback to generation 1 failed" in problem and "FileNotFoundError" in problem
    assert operator.call("fragile", "edition") == 2
    needed.touch()
    assert live(operator.deploy("fragile", "rollback", json={}))["number"] == 1


def test_a_rollback_is_not_failed_by_what_an_earlier_load_found(operator, tmp_path):
    (needed := tmp_path / "needed").touch()
    # A slow failure is remembered for longer.
    check = f"import os, time; os.path.exists({str(needed)!r}) or time.sleep(0.5) or 1 / 0"
    live(operator.upload("mended", tool("pid", "os.getpid()", check)))
    pid = operator.call("mended", "pid")
    live(operator.upload("mended", tool("edition", "2")))
    eventually(lambda: not psutil.pid_exists(pid))
    needed.unlink()
    agent = operator.site.agent("mended", operator.own_token)
    named = agent.get("/info", headers={"X-Agent-Generation": "1"})
    assert "ZeroDivisionError" in named.text

    needed.touch()

    assert live(operator.deploy("mended", "rollback", json={}))["number"] == 1


def test_a_live_generation_that_fails_to_load_is_tried_again(operator, tmp_path):
    (needed := tmp_path / "needed").touch()
    for slug in ("stored", "unstored"):
        live(operator.upload(slug, tool("edition", "1", f"open({str(needed)!r})")))
    on_rows(operator, "unstored", "rows.update(manifest='')")
    needed.unlink()
    restart(operator)
    assert "FileNotFoundError" in operator.state("unstored")["problem"]
    assert (
        "FileNotFoundError"
        in operator.site.agent("stored", operator.own_token).call("edition").text
    )

    eventually(lambda: operator.state("stored")["problem"])

    needed.touch()

    for slug in ("stored", "unstored"):
        assert operator.settled(slug)["problem"] is None
        assert operator.call(slug, "edition") == 1


def test_a_host_that_dies_as_it_goes_live_is_tried_again_but_not_for_ever(operator, tmp_path):
    def dying(name, when):
        file = str(tmp_path / name)
        count = f"import os\nopen({file!r}, 'a').write('x')\nnumber = len(open({file!r}).read())"
        return tool("edition", "1", f"{count}\nif {when}: os._exit(9)")

    live(operator.upload("unlucky", dying("once", "number == 2")))
    assert "status 9" in failure(operator.upload("unlucky", dying("always", "number > 1")))


def test_a_stopped_agents_host_ends(operator, tmp_path):
    live(operator.upload("resting", noting_imports(tmp_path / "resting")))
    pid = operator.call("resting", "pid")

    ok(operator.api.post("/deployments/resting/stop"))

    eventually(lambda: not psutil.pid_exists(pid))
    ok(operator.api.post("/deployments/resting/start"))
    assert operator.call("resting", "pid") != pid


def test_a_deleted_agents_files_stay_until_its_host_has_ended(operator, tmp_path):
    make_wheel(operator.wheels, "late", "1.0")
    gate, reached = tmp_path / "gate", tmp_path / "reached"
    source = f"""\
import os, pathlib, time
def later():
    pathlib.Path({str(reached)!r}).touch()
    while not os.path.exists({str(gate)!r}):
        time.sleep(0.02)
    import late
    return [os.getpid(), late.__file__, __file__, os.path.exists(__file__)]
"""
    live(operator.upload("leaving", tool("slow", "later()", source) | {"requirements.txt": "late"}))

    with ThreadPoolExecutor() as pool:
        call = pool.submit(operator.call, "leaving", "slow")
        eventually(reached.exists)
        ok(operator.api.delete("/deployments/leaving"))
        gate.touch()
        pid, package, file, existed = call.result()

    assert existed
    eventually(lambda: not (Path(package).exists() or Path(file).exists()))
    assert not psutil.pid_exists(pid)
