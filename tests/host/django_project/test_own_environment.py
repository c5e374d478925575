"""A project that has its own interpreter, or its own version of Django."""

import os
import subprocess
import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import django
import pytest

from tests.cli.shell import agentserve
from tests.deployments.operator import INSTRUCTIONS, Operator, Repository, live, packed
from tests.host.django_project import project
from tests.host.django_project.project import items, result

OTHER_DJANGO = "4.2.16"


def make_environment(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return next(folder.glob("lib/python*/site-packages"))


def env_file(database, python="../.venv/bin/python"):
    return {"support/.env": f"SHOP_DATABASE={database}\nAGENTSERVE_PYTHON={python}\n"}


def test_an_interpreter_with_only_django_runs_the_host(mount, folder, database):
    packages = make_environment(folder / "own/.venv")
    for name in ("django", "asgiref", "sqlparse"):
        (packages / name).symlink_to(Path(find_spec(name).origin).parent)
    fetch = """\
from agentserve import Context, GitHubChannel, schedule, tool


@tool(effect="read")
def parts(ctx: Context) -> list[str]:
    '''Use the parts of the SDK that import late.'''
    schedule("0 9 * * *")(lambda ctx: None)
    GitHubChannel()
    return [type(ctx.http).__name__, type(ctx.github).__name__]
"""

    agent = mount("own", **env_file(database), **{"support/agent/tools/parts.py": fetch})

    assert result(agent, "look_up", number=result(agent, "place", item="leek")) == "leek"
    about = result(agent, "about")
    assert (about["prefix"], about["hasDaphne"]) == (str(folder / "own/.venv"), False)
    assert len(result(agent, "parts")) == 2


def test_an_interpreter_that_will_not_do_is_reported_with_the_cure(tmp_path):
    def problem(python):
        root = project.write(tmp_path, **env_file("unused", python))
        return agentserve("validate", cwd=root / "support", code=1).stdout

    old = make_environment(tmp_path / "old") / "pydantic-1.10.0.dist-info"
    old.mkdir()
    (old / "METADATA").write_text("Name: pydantic\nVersion: 1.10.0\n")
    make_environment(tmp_path / "empty")

    assert ".env: error: AGENTSERVE_PYTHON: cannot run" in problem("../none/bin/python")
    assert "empty is a folder; name a Python program" in problem("../empty")
    assert "does not answer as Python does" in problem("/bin/true")
    assert f"run {tmp_path}/old/bin/python -m pip install 'pydantic>=" in problem(
        "../old/bin/python"
    )
    assert f"'django'; install it for {tmp_path}/empty/bin/python" in problem("../empty/bin/python")


@pytest.mark.packaging
@pytest.mark.timeout(300)
def test_a_project_on_another_django_serves_an_agent_mounted_and_deployed(make_site, tmp_path):
    assert django.__version__ != OTHER_DJANGO
    needs = {"requirements.txt": f"Django=={OTHER_DJANGO}\n"}
    database, root = tmp_path / "shop.sqlite3", tmp_path / "project"
    Repository(root).commit(project.files(**needs, **env_file(database)))
    make_environment(root / ".venv")
    python = root / ".venv/bin/python"
    install = [sys.executable, "-P", "-m", "uv", "pip", "install", "--python", python]
    subprocess.run([*install, "-r", root / "requirements.txt"], check=True, capture_output=True)
    index = {name: os.environ.get(name) for name in ("PIP_NO_INDEX", "PIP_FIND_LINKS")}
    operator = Operator(make_site, root, index)

    with closing(operator.site):
        source = {"url": root.as_uri(), "subfolder": "support"}
        operator.deploy("deployed", "upload", content=packed(INSTRUCTIONS))
        kept = operator.site.state_root / "data/deployed/shop.sqlite3"
        operator.set_secret("deployed", "SHOP_DATABASE", str(kept))
        live(operator.deploy("deployed", "git", json=source))

        for slug, file in (("support", database), ("deployed", kept)):
            project.migrate(file, python)
            agent = operator.site.agent(slug, operator.own_token)
            assert result(agent, "look_up", number=result(agent, "place", item=slug)) == slug
            assert result(agent, "place_async", item="jam") == items(file) == [slug, "jam"]
            about = result(agent, "about")
            assert about["django"] == OTHER_DJANGO
            # The committed .env names an interpreter, which counts only for the mounted agent.
            assert about["prefix"] == (str(root / ".venv") if slug == "support" else sys.prefix)
