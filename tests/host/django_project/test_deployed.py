import json

import pytest

from agentserve.testing import call, say
from tests.cli.shell import agentserve
from tests.deployments.operator import Repository, failure, live, make_wheel, packed
from tests.host.django_project import project
from tests.host.django_project.project import items, result
from tests.servers import error_of, eventually, ok

AGENT = "support/agent/agent.py"


def set_database(operator, slug):
    """A confined agent may write in its data folder, which its first deploy clears."""
    database = operator.site.state_root / "data" / slug / "shop.sqlite3"
    operator.set_secret(slug, "SHOP_DATABASE", str(database))
    return database


def moved(files, folder):
    return {
        name if name.startswith("support/") else f"{folder}/{name}": text
        for name, text in files.items()
    }


@pytest.fixture(scope="module")
def from_git(operator, tmp_path_factory):
    """The project is beside the agent's folder, and the repository has more."""
    make_wheel(operator.wheels, "shopneeds", "1.0")
    needs = {"requirements.txt": "-r more/base.txt\n", "more/base.txt": "shopneeds==1.0\n"}
    changes = {AGENT: ('".."', '"../web"'), "shop/__init__.py": "import shopneeds\n", **needs}
    repository = Repository(tmp_path_factory.mktemp("git") / "repository")
    repository.commit(moved(project.files(**changes), "web") | {"other/notes.txt": "Private.\n"})
    source = {"url": repository.path.as_uri(), "subfolder": "support"}

    first = operator.deploy("shop", "git", json=source)
    assert "have no value: SHOP_DATABASE" in failure(first)
    database = set_database(operator, "shop")
    generation = live(operator.deploy("shop", "redeploy"))
    return generation, project.migrate(database)


def test_a_deploy_from_git_carries_the_project_and_its_requirements(operator, from_git):
    generation, database = from_git
    agent = operator.site.agent("shop", operator.own_token)

    assert result(agent, "look_up", number=result(agent, "place", item="tea")) == "tea"
    assert result(agent, "place_async", item="jam") == items(database) == ["tea", "jam"]
    assert result(agent, "about")["owners"] == ["the team's evals", "the team's sessions"]
    assert generation["packages"] == {"shopneeds": "1.0"}


@pytest.mark.sandbox
def test_that_deploy_is_confined(from_git):
    assert from_git[0]["confinement"] == "on"


def test_an_export_has_the_agent_and_the_project_and_nothing_else(operator, from_git):
    names = operator.export("shop", from_git[0]["number"]).namelist()

    assert {"shop/support/agent/agent.py", "shop/web/shop/models.py"} <= set(names)
    assert not [name for name in names if "notes.txt" in name or "__pycache__" in name]


def test_a_folder_is_deployed_with_its_project_and_runs_its_evals(operator, tmp_path, model):
    root = project.write(tmp_path, **{".gitignore": "*.sqlite3\n", "db.sqlite3": "Private."})
    login = ["--url", operator.site.url, "--bearer-token", operator.own_token]
    first = agentserve("deploy", "--slug", "sent", *login, cwd=root / "support", code=1)
    assert "have no value: SHOP_DATABASE" in first.stderr
    database = set_database(operator, "sent")

    agentserve("deploy", "--slug", "sent", "--redeploy", *login, cwd=root / "support")

    project.migrate(database)
    agent = operator.site.agent("sent", operator.own_token)
    assert result(agent, "place", item="tea") == 1
    assert "sent/db.sqlite3" not in operator.export("sent", 2).namelist()
    verdict = json.dumps({"reason": "It does.", "met": True})
    model.add(call("look_up", number=1), say("Tea."), say(verdict))
    path = "/evals/runs/" + ok(agent.post("/evals/runs", json={}))["id"]
    eventually(lambda: ok(agent.get(path))["status"] not in ("queued", "running"))
    assert ok(agent.get(path))["passes"] == 1, agent.get(path).text


def test_a_folder_with_a_wrong_path_is_not_sent(operator, tmp_path):
    root = project.write(tmp_path / "project", **{AGENT: ('".."', '"../.."')})
    login = ["--url", operator.site.url, "--bearer-token", operator.own_token]

    done = agentserve("deploy", "--slug", "unsent", *login, cwd=root / "support", code=1)

    assert 'write path="..". Nothing was sent.' in done.stderr
    assert operator.api.get("/deployments/unsent").status_code == 404


def agent_alone(**changes):
    files = project.files(**changes).items()
    return {name[8:]: text for name, text in files if name.startswith("support/")}


def test_a_source_without_the_project_fails_and_says_so(operator, tmp_path):
    repository = Repository(tmp_path / "repository")
    repository.commit(agent_alone())

    uploaded = operator.upload("alone", agent_alone())
    fetched = operator.deploy("alone", "git", json={"url": repository.path.as_uri()})

    for generation in (uploaded, fetched):
        assert "The source does not hold the Django project at '..'" in failure(generation)


def test_a_computed_path_cannot_lead_out_of_the_source(operator):
    generation = operator.upload("computed", agent_alone(**{AGENT: ('".."', '"." * 2')}))

    assert "path='..' leads out of the deployed source" in failure(generation)


def test_an_uploads_subfolder_cannot_lead_out_of_it(operator):
    response = operator.api.post("/deployments/up/upload?subfolder=../x", content=packed({}))

    assert error_of(response) == (400, "invalid_request")
