import hashlib

import pytest

from tests.deployments.operator import failure, live, make_wheel, tool
from tests.deployments.traffic import kept_alive, load, reply
from tests.servers import eventually


def versions(*names):
    return tool(
        "versions", f"[m.VERSION for m in [{', '.join(names)}]]", f"import {', '.join(names)}"
    )


@pytest.fixture(scope="module")
def pinned_generation(operator):
    """An agent that runs on `inner` 1.0, by way of `outer`, declared as Windows saves it."""
    make_wheel(operator.wheels, "inner", "1.0")
    needs = ["inner", "httpx", "django-agentserve", "agentserve"]
    make_wheel(operator.wheels, "outer", "1.0", needs)
    listed = "# Ours\r\n-e .\r\nDjango_AgentServe[local]==99\r\n-r deps/more.txt  # the rest\r\n"
    more = "outer \\\r\n  >=1\r\nabsent ; sys_platform == 'win32'\r\nagentserve\r\n"
    files = {"requirements.txt": listed.encode(), "deps/more.txt": more.encode("utf-8-sig")}
    generation = live(operator.upload("holder", files | versions("outer", "inner")))
    make_wheel(operator.wheels, "inner", "2.0")
    return generation


def test_only_what_the_server_lacks_is_installed(operator, pinned_generation):
    assert pinned_generation["packages"] == {"inner": "1.0", "outer": "1.0"}
    assert operator.call("holder", "versions") == ["1.0", "1.0"]


def test_the_log_names_new_packages_and_not_those_that_the_server_has(pinned_generation):
    assert "Would install" in pinned_generation["log"]
    assert "already satisfied" not in pinned_generation["log"]


def test_a_redeploy_needs_no_registry_and_drops_what_is_no_longer_declared(operator):
    wheels = [make_wheel(operator.wheels, name, "1.0") for name in ("stays", "goes")]
    first = live(operator.upload("offline", {"requirements.txt": "stays\ngoes\nhttpx"}))
    for wheel in wheels:
        wheel.unlink()

    assert live(operator.deploy("offline", "redeploy"))["packages"] == first["packages"]
    make_wheel(operator.wheels, "stays", "1.0")
    fewer = live(operator.upload("offline", {"requirements.txt": "stays"}))
    assert fewer["packages"] == {"stays": "1.0"}


def test_another_agent_gets_a_version_of_its_own_and_may_bring_its_own_wheel(
    operator, pinned_generation, tmp_path
):
    wheel = make_wheel(tmp_path, "vendored", "3.0", ["inner"])
    files = {f"vendor/{wheel.name}": wheel.read_bytes(), "requirements.txt": f"vendor/{wheel.name}"}

    live(operator.upload("sharer", files | versions("vendored", "inner")))

    assert operator.call("sharer", "versions") == ["3.0", "2.0"]
    assert operator.call("holder", "versions") == ["1.0", "1.0"]
    operator.api.delete("/deployments/sharer").raise_for_status()


def test_an_agents_version_of_django_comes_before_the_servers(operator):
    make_wheel(operator.wheels, "django", "1.0")

    pinned = live(operator.upload("old", {"requirements.txt": "django==1.0"} | versions("django")))
    assert pinned["packages"] == {"django": "1.0"}
    assert operator.call("old", "versions") == ["1.0"]
    assert "still fit" in live(operator.deploy("old", "redeploy"))["log"]

    newer = live(operator.upload("old", {"requirements.txt": "django>=5"} | versions("django")))
    assert newer["packages"] == {}
    assert operator.call("old", "versions")[0][0] == 5


def test_two_versions_deploy_and_no_upgrade_or_rejection_restarts_anything(
    operator, tool_calling_model
):
    def edition(version):
        return (
            {"requirements.txt": f"motor=={version}\nbolt"}
            | tool("version", "[motor.VERSION, TOKEN]", "import motor, uuid\nTOKEN = uuid.uuid4()")
            | tool("gated", "motor.VERSION", "import motor", "needs_approval=True")
        )

    for name, version in [("motor", "1.0"), ("motor", "2.0"), ("motor", "3.0"), ("bolt", "1.0")]:
        make_wheel(operator.wheels, name, version)
    live(operator.upload("engine", edition("1.0")))
    live(operator.upload("bystander", edition("2.0")))
    make_wheel(operator.wheels, "bolt", "2.0")
    parked = operator.agent("engine").start("gated")
    call_id = parked.wait_for("approval.requested")["callId"]
    bystander, log = operator.agent("bystander"), operator.site.server.log

    with (
        load(lambda: reply(bystander.start("version"))) as turns,
        load(kept_alive(operator, "engine", "version")) as calls,
    ):
        eventually(lambda: turns and calls)
        upgraded = live(operator.upload("engine", edition("3.0")))
        rejected = operator.upload("engine", edition("2.0") | {"agent/agent.py": "1 / 0"})
        before = len(turns), len(calls)
        eventually(lambda: len(turns) > before[0] and len(calls) > before[1])

    assert upgraded["packages"] == {"bolt": "1.0", "motor": "3.0"}
    assert "ZeroDivisionError" in failure(rejected)
    # One token for each version: no process was replaced.
    assert sorted(version for version, _ in set(map(tuple, calls))) == ["1.0", "3.0"]
    assert len(set(turns)) == 1 and '"2.0"' in turns[0]
    operator.approve(parked, call_id)
    assert reply(parked) == "1.0"
    assert "Traceback" not in operator.site.server.log.removeprefix(log)


@pytest.mark.parametrize(
    ("requirement", "cause"),
    [
        ("httpx==0.1", "conflict: the agent needs httpx==0.1; agentserve needs httpx>=0.28."),
        ("eager", "the agent needs inner<2; eager 1.0 needs inner>=2."),
        ("absent", "No matching distribution found for absent"),
        ("--index-url=x", "pyproject.toml: '--index-url=x' is not a requirement"),
    ],
)
def test_a_dependency_that_cannot_be_had_fails_the_build_by_name(
    operator, pinned_generation, requirement, cause
):
    make_wheel(operator.wheels, "httpx", "0.1")
    make_wheel(operator.wheels, "eager", "1.0", ["inner>=2"])
    project = f'\ufeff[project]\r\ndependencies = ["agentserve", "inner<2", "{requirement}"]\r\n'

    assert cause in failure(operator.upload("clashing", {"pyproject.toml": project}))


def test_hashes_are_checked(operator):
    digest = hashlib.sha256(make_wheel(operator.wheels, "hashed", "1.0").read_bytes()).hexdigest()
    line = "hashed==1.0 \\\n    --hash=sha256:"

    wrong = operator.upload("hashing", {"requirements.txt": line + "0" * 64})
    right = operator.upload("hashing", {"requirements.txt": line + digest})

    assert "DO NOT MATCH THE HASHES" in failure(wrong)
    assert live(right)["packages"] == {"hashed": "1.0"}
