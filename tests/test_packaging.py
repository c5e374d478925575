"""The project as others install it: from a wheel and from a Git URL, away from the checkout."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

from agentserve.server_handle import announced
from agentserve.testing import ScriptedModel, call, say
from tests.cli.shell import agentserve, environment, printed, started
from tests.servers import eventually

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[1]
TEMPLATES = sorted(path.parent.name for path in (ROOT / "examples").glob("*/agent"))
LEFT_BY_USE = (".env", ".env.production", ".agentserve/key", "db.sqlite3")
LEFT_BY_USE += (".mypy_cache/a", "__pycache__/a.pyc")


def run(*command, cwd):
    env = {name: value for name, value in environment().items() if not name.startswith("GIT_")}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*args, cwd):
    """Installs in seconds where pip takes a minute."""
    run(sys.executable, "-P", "-m", "uv", *args, cwd=cwd)


def tracked(folder):
    """What is not yet committed is tested too."""
    flags = ["-z", "--cached", "--others", "--exclude-standard"]
    listed = run("git", "ls-files", *flags, cwd=folder).split("\0")
    return {name for name in listed if (folder / name).is_file()}


def working_tree(copy):
    for name in tracked(ROOT):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    return copy


def install(source, scratch):
    """The command, in a new environment."""
    programs = scratch / "venv" / "bin"
    run(sys.executable, "-P", "-m", "venv", "--without-pip", programs.parent, cwd=scratch)
    wanted = ["-c", ROOT / "constraints.txt", source]
    uv("pip", "install", "--python", programs / "python", *wanted, cwd=scratch)
    return [programs / "agentserve"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built where a template has been run, and with no .gitignore, as in an image's build."""
    scratch = tmp_path_factory.mktemp("wheel")
    source = working_tree(scratch / "source")
    (source / ".gitignore").unlink()
    for name in LEFT_BY_USE:
        (source / "examples/weather" / name).parent.mkdir(exist_ok=True)
        (source / "examples/weather" / name).write_text("Private.")
    uv("build", "--wheel", "--python", sys.executable, "-o", scratch / "dist", source, cwd=scratch)
    [built] = (scratch / "dist").glob("django_agentserve-*.whl")
    return built


@pytest.fixture(scope="module")
def from_wheel(wheel):
    return install(wheel, wheel.parents[1])


@pytest.fixture
def from_git_url(tmp_path):
    repository = working_tree(tmp_path / "repository")
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    run("git", "init", cwd=repository)
    run("git", "add", ".", cwd=repository)
    run("git", *author, "commit", "--no-gpg-sign", "--no-verify", "-m", "Test", cwd=repository)
    return install(f"git+{repository.as_uri()}", tmp_path)


def test_the_wheel_has_every_template_and_nothing_that_their_use_left(wheel):
    inside = "agentserve/examples/"
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name.removeprefix(inside) for name in archive.namelist() if inside in name}
    assert shipped == tracked(ROOT / "examples")
    assert sorted({name.partition("/")[0] for name in shipped}) == [
        "codebase-wiki",
        "concierge",
        "demo",
        "issue-triager",
        "knowledge-base",
        "owners-approver",
        "pr-autofixer",
        "pr-reviewer",
        "security-reviewer",
        "shop-support",
        "slack-oncall",
        "weather",
    ]


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_copy_of_a_template_validates_and_passes_its_evals_offline(
    template, from_wheel, tmp_path
):
    # Were the local model asked for, this would stop its download.
    env = {"AGENTSERVE_CACHE_DIR": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
    agentserve("init", "mine", "--template", template, command=from_wheel, cwd=tmp_path)
    here = {"command": from_wheel, "cwd": tmp_path / "mine", "env": env}

    assert agentserve("validate", **here).stdout.endswith("mine: ok\n")
    assert printed(agentserve("eval", "--replay", "--json", **here))["passed"] > 0


@pytest.mark.parametrize("source", ["from_wheel", "from_git_url"])
def test_an_installed_copy_runs_init_run_and_serve_with_its_pages(source, request, tmp_path):
    here = {"command": request.getfixturevalue(source), "cwd": tmp_path}

    agentserve("init", "first", **here)
    with ScriptedModel(call("count_words", text="one two three"), say("Three.")) as model:
        env = model.env | {"AGENTSERVE_MODEL": "chat:scripted"}
        result = printed(agentserve("run", "--dir", "first", "-m", "Count", env=env, **here))
    assert (result["toolCalls"][0]["output"], result["response"]) == ({"words": 3}, "Three.")

    with started("serve", "--dir", "first", "--port", 0, **here) as server:
        state = tmp_path / "first" / ".agentserve"
        url, _ = eventually(lambda: (up := announced(state)) and up[1] == server.pid and up)
        with httpx.Client(base_url=url, trust_env=False, follow_redirects=True) as browser:
            for path in ("/", "/first/playground", "/admin/login/"):
                page = browser.get(path).raise_for_status()
                assets = re.findall(r'(?:href|src)="([^"]+\.(?:css|js))(?:\?[^"]*)?"', page.text)
                assert any(asset.endswith(".css") for asset in assets), path
                for asset in assets:
                    kind = browser.get(asset).raise_for_status().headers["Content-Type"]
                    assert ("css" if asset.endswith(".css") else "javascript") in kind
