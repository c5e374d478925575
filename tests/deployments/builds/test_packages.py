import hashlib
from importlib.metadata import version

import pytest

from tests.deployments.operator import failure, live, make_wheel, tool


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


def test_only_what_the_host_lacks_is_installed(operator, pinned_generation):
    assert pinned_generation["packages"] == {"inner": "1.0", "outer": "1.0"}
    assert operator.call("holder", "versions") == ["1.0", "1.0"]


def test_a_redeploy_needs_no_registry_and_drops_what_is_no_longer_declared(operator):
    wheels = [make_wheel(operator.wheels, name, "1.0") for name in ("stays", "goes")]
    first = live(operator.upload("offline", {"requirements.txt": "stays\ngoes\nhttpx"}))
    for wheel in wheels:
        wheel.unlink()

    assert live(operator.deploy("offline", "redeploy"))["packages"] == first["packages"]
    make_wheel(operator.wheels, "stays", "1.0")
    fewer = live(operator.upload("offline", {"requirements.txt": "stays"}))
    assert fewer["packages"] == {"stays": "1.0"}


def test_another_agent_gets_the_version_that_is_held_and_may_bring_its_own_wheel(
    operator, pinned_generation, tmp_path
):
    wheel = make_wheel(tmp_path, "vendored", "3.0", ["inner"])
    files = {f"vendor/{wheel.name}": wheel.read_bytes(), "requirements.txt": f"vendor/{wheel.name}"}

    live(operator.upload("sharer", files | versions("vendored", "inner")))

    assert operator.call("sharer", "versions") == ["3.0", "1.0"]
    operator.api.delete("/deployments/sharer").raise_for_status()


@pytest.mark.parametrize(
    ("requirement", "cause"),
    [
        (
            "httpx==0.1",
            f"The agent needs httpx==0.1, and the server runs on httpx {version('httpx')}",
        ),
        ("Inner>=2", "The agent needs Inner>=2, and the agent holder runs on inner 1.0."),
        ("eager", "eager 1.0 needs inner>=2, and the agent holder runs on inner 1.0."),
        ("absent", "No matching distribution found for absent"),
        ("--index-url=x", "pyproject.toml: '--index-url=x' is not a requirement"),
    ],
)
def test_a_dependency_that_cannot_be_had_fails_the_build_by_name(
    operator, pinned_generation, requirement, cause
):
    make_wheel(operator.wheels, "eager", "1.0", ["inner>=2"])
    project = f'\ufeff[project]\r\ndependencies = ["agentserve", "{requirement}"]\r\n'

    assert cause in failure(operator.upload("clashing", {"pyproject.toml": project}))


def test_hashes_are_checked(operator):
    digest = hashlib.sha256(make_wheel(operator.wheels, "hashed", "1.0").read_bytes()).hexdigest()
    line = "hashed==1.0 \\\n    --hash=sha256:"

    wrong = operator.upload("hashing", {"requirements.txt": line + "0" * 64})
    right = operator.upload("hashing", {"requirements.txt": line + digest})

    assert "DO NOT MATCH THE HASHES" in failure(wrong)
    assert live(right)["packages"] == {"hashed": "1.0"}
