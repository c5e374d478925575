import json
import os
import signal
import subprocess
import sys
import time

import pytest

from agentserve.testing import call, say
from tests.cli.shell import agentserve, environment, printed
from tests.host.django_project import project
from tests.host.django_project.project import items, result
from tests.servers import data, eventually, ok

AGENT = "support/agent/agent.py"


@pytest.fixture(scope="module")
def support(mount):
    return mount("support")


def test_tools_read_and_write_the_projects_models_while_another_agent_works(
    operator, support, database, model
):
    model.add(call("place", item="jam"), say("Done."), call("plain"), say("Done."))

    ordered = support.start("Order jam.").settle()
    other = operator.site.agent("bystander", operator.own_token).start("Go.").settle()

    [number] = [each["output"] for each in data(ordered, "action.result")]
    assert result(support, "look_up", number=number) == "jam" == items(database)[-1]
    assert result(support, "place_async", item="oats")[-2:] == ["jam", "oats"]
    assert [each["output"] for each in data(other, "action.result")] == [False]


def test_the_teams_own_evals_and_sessions_packages_are_the_ones_imported(support):
    assert result(support, "about")["owners"] == ["the team's evals", "the team's sessions"]


def test_a_validator_may_query(support):
    assert "there is no such order" in support.call("look_up", {"number": 10**6}).text


def test_a_subagents_tool_has_the_project(support, model):
    result(support, "place", item="figs")
    task = call("task", subagent="clerk", prompt="Count figs.")
    model.add(task, call("count", item="figs"), say("One."), say("One."))

    support.start("How many figs?").settle()

    assert model.requests[2].messages[-1]["text"] == "1"


def test_routes_handlers_and_deferred_work_query_and_leave_no_connection_open(
    support, database, model
):
    model.add(say("Hello."))
    before = result(support, "about")["opened"]

    assert support.post("/channels/desk/orders/rice").status_code == 202
    wanted = {f"rice by {what}" for what in ("route", "deferred work", "handler")}
    eventually(lambda: wanted <= set(items(database)))
    result(support, "look_up", number=result(support, "place", item="salt"))
    result(support, "place_async", item="mint")

    assert result(support, "about")["opened"] > before
    eventually(lambda: result(support, "about")["open"] == 0)


def test_the_projects_logging_does_not_silence_ctx_log(operator, support):
    result(support, "place", item="plums")

    eventually(lambda: "Ordering plums" in operator.api.get("/agents/support/logs").text)


def test_a_new_process_sets_the_project_up_again(support):
    number, pid = result(support, "place", item="nuts"), result(support, "about")["pid"]

    os.kill(pid, signal.SIGKILL)

    assert result(support, "look_up", number=number) == "nuts"
    assert result(support, "about")["pid"] != pid


def test_info_names_the_project_and_its_variables(support):
    described = {"settings": "shop.settings", "path": "..", "env": ["DATABASE_FILE"]}

    assert ok(support.get("/info"))["django"] == described


def test_a_secret_that_is_set_or_changed_takes_effect(operator, mount, database, tmp_path):
    agent, other = mount("rotated", **{"support/.env": ""}), tmp_path / "other.sqlite3"
    assert "agent/agent.py:4: django: env needs the secret SHOP_DATABASE" in agent.get("/info").text

    operator.set_secret("rotated", "SHOP_DATABASE", str(database))
    eventually(lambda: agent.get("/info").status_code == 200)
    result(agent, "place", item="before")
    operator.set_secret("rotated", "SHOP_DATABASE", str(other))

    # The new database is empty, and stays so until the team migrates it.
    assert "no such table" in ok(agent.call("place", {"item": "early"}))["result"]
    project.migrate(other)
    result(agent, "place", item="after")
    assert (items(database)[-1], items(other)) == ("before", ["after"])


def test_saving_the_projects_python_reloads_the_agent(mount, folder):
    agent, models = mount("edited"), folder / "edited/shop/models.py"
    source = models.read_text()

    def saved(text, condition):
        """Saved until it is seen, since the watch of a new project starts a moment later."""

        def is_seen():
            if not (seen := condition()):
                models.write_text(text)
                time.sleep(0.5)
            return seen

        eventually(is_seen)

    saved(source + "1 / 0\n", lambda: "../shop/models.py:" in agent.get("/info").text)
    saved(source.replace("first", "second"), lambda: agent.get("/info").status_code == 200)

    assert result(agent, "about")["edition"] == "second"


def test_agent_toml_names_a_project(mount, folder, database):
    toml = f'[django]\nsettings = "shop.settings"\npath = ".."\nenv.DATABASE_FILE = "{database}"\n'
    agent = mount("plain", **{AGENT: None, "support/agent/agent.toml": toml})

    assert result(agent, "look_up", number=result(agent, "place", item="kale")) == "kale"


def test_an_output_types_validator_may_query(mount, model):
    output = """
class Answer(BaseModel):
    order: int

    @field_validator("order")
    @classmethod
    def exists(cls, number):
        from shop.models import Order

        assert Order.objects.filter(id=number).exists(), "there is no such order"
        return number


agent = Agent(
    output=Answer,
"""
    imports = "from pydantic import BaseModel, field_validator\n"
    agent = mount("typed", **{AGENT: ("agent = Agent(\n", imports + output)})
    number = result(agent, "place", item="dates")
    model.add(say('{"order": 1000000}'), say(json.dumps({"order": number})))

    [done] = data(agent.start("Which?").settle(), "turn.completed")

    assert done["output"] == {"order": number}
    assert "there is no such order" in model.requests[1].messages[-1]["text"]


@pytest.mark.parametrize(
    ("file", "change", "problem"),
    [
        (AGENT, ('".."', '"."'), ("agent/agent.py", 4, 'no module shop.settings; write path=".."')),
        (AGENT, ('".."', '"../x"'), ("agent/agent.py", 4, 'is not a folder; write path=".."')),
        (AGENT, ('".."', '"/srv"'), ("agent/agent.py", 4, "must be relative")),
        (AGENT, ("shop.s", "store.s"), ("agent/agent.py", 4, 'write settings="shop.settings"')),
        (AGENT, ("shop.settings", "shop"), ("agent/agent.py", 4, 'write settings="shop.settings"')),
        (AGENT, ("shop.settings", "json"), ("agent/agent.py", 4, "json is not a settings module")),
        (AGENT, ('["SHOP_DATABASE"]', "[]"), ("agent/agent.py", 3, "add it to secrets")),
        ("shop/settings.py", ("DATABASE_FILE", "X"), ("../shop/settings.py", 11, "KeyError: 'X'")),
        ("shop/settings.py", ('"shop"', '"shoop"'), ("../shop/settings.py", 6, "named 'shoop'")),
        ("shop/models.py", ("CharField", "Char"), ("../shop/models.py", 9, "attribute 'Char'")),
    ],
)
def test_validate_names_a_faults_file_line_and_cure(tmp_path, file, change, problem):
    root = project.write(tmp_path, **{file: change, "support/.env": "SHOP_DATABASE=unused\n"})

    [agent] = printed(agentserve("validate", "--json", cwd=root / "support", code=1))["agents"]

    first = agent["problems"][0]
    assert (first["file"], first["line"]) == problem[:2]
    assert problem[2] in first["message"]


def test_importing_a_model_with_no_project_says_how_to_name_one(tmp_path):
    root = project.write(tmp_path, **{AGENT: None})

    done = agentserve("validate", cwd=root / "support", env={"PYTHONPATH": str(root)}, code=1)

    assert "place.py:1: error: ImproperlyConfigured" in done.stdout
    assert "name the project with Agent(django=Django(...))" in done.stdout


def test_so_does_importing_a_package_of_a_project_that_is_not_on_the_path(tmp_path):
    root = project.write(tmp_path, **{AGENT: None})

    done = agentserve("validate", cwd=root / "support", code=1)

    assert "No module named 'shop'; name the project with Agent(django=" in done.stdout


def test_the_commands_describe_the_agent_as_the_server_does(support, folder):
    env = {"AGENTSERVE_MODEL": "chat:scripted"}

    local = printed(agentserve("info", "--json", cwd=folder / "support/support", env=env))

    served = ok(support.get("/info"))
    for name in ("generation", "django", "tools", "channels"):
        assert local[name] == served[name]


def test_an_import_that_ends_the_process_is_reported_by_validate(tmp_path):
    changes = {"shop/models.py": "import os\nos._exit(3)\n", "support/.env": "SHOP_DATABASE=x\n"}

    done = agentserve("validate", cwd=project.write(tmp_path, **changes) / "support", code=1)

    assert "exited with status 3" in done.stdout


def test_a_tool_is_unit_tested_with_djangos_test_runner(tmp_path):
    test = """\
from pathlib import Path

from agentserve.loader import load
from django.test import TestCase
from shop.models import Order
from support.agent.tools.look_up import look_up


class Tools(TestCase):
    def test_look_up(self):
        self.assertEqual(look_up(Order.objects.create(item="tea").id), "tea")

    def test_load_keeps_the_test_database(self):
        loaded = load(Path("support")).tools["look_up"]
        self.assertEqual(loaded(Order.objects.create(item="jam").id), "jam")
"""
    root = project.write(tmp_path, **{"shop/tests.py": test})
    env = environment({"DATABASE_FILE": "unused"})

    done = subprocess.run(
        [sys.executable, "manage.py", "test", "shop"], cwd=root, env=env, capture_output=True
    )

    assert done.returncode == 0 and b"Ran 2 tests" in done.stderr, done.stderr
