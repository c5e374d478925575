"""`Django(eval_fixtures=...)`: evals run on new databases, and leave the project's own alone."""

import json
from uuid import uuid4

import pytest

from agentserve.testing import ScriptedModel, call, say
from tests.cli.shell import agentserve
from tests.databases import POSTGRES_URL, administer
from tests.host.django_project import project

FIXTURE = json.dumps([{"model": "shop.order", "fields": {"item": "sample"}}])
TOOL = '''
import os
from shop.models import Order
from agentserve import tool

@tool
def add(item: str) -> list[str]:
    """Add an order, and list them all."""
    if item == "crash":
        os._exit(1)
    Order.objects.create(item=item)
    return [each.item for each in Order.objects.order_by("id")]
'''
CASE = """
from agentserve import case

@case(live=True)
async def test(t):
    await t.send("Add them.")
    t.called_tool("add", output=["sample", "before", "after"])
"""
ON_POSTGRES = """
import dj_database_url
DATABASES = {{"default": dj_database_url.parse({!r}) | {{"NAME": {!r}}}}}
LOGGING = {{"""


def write(folder, **more):
    files = {
        "support/agent/agent.py": ('path=".."', 'path="..", eval_fixtures=["sample"]'),
        "support/agent/tools/add.py": TOOL,
        "support/evals/orders.py": CASE,
        "support/.env": f"SHOP_DATABASE={folder / 'own.sqlite3'}\n",
        "shop/fixtures/sample.json": FIXTURE,
    }
    return project.write(folder, **files | more) / "support"


def run_evals(agent):
    steps = [call("add", item=item) for item in ("before", "crash", "after")]
    with ScriptedModel(*steps, say("Done.")) as model:
        agentserve("eval", cwd=agent, env=model.env | {"AGENTSERVE_MODEL": "chat:scripted"})


def test_a_run_has_the_fixtures_and_keeps_its_rows_when_the_process_is_replaced(tmp_path):
    run_evals(write(tmp_path))
    assert not (tmp_path / "own.sqlite3").exists()


@pytest.mark.postgres
def test_on_postgresql_a_run_replaces_the_last_ones_database(tmp_path):
    name = f"shop_{uuid4().hex}"
    settings = ("LOGGING = {", ON_POSTGRES.format(POSTGRES_URL, name))
    agent = write(tmp_path, **{"shop/settings.py": settings})
    try:
        run_evals(agent)
        run_evals(agent)
    finally:
        administer(f"DROP DATABASE IF EXISTS eval_{name} WITH (FORCE)")
