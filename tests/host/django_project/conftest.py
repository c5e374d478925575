from contextlib import closing

import pytest

from tests.deployments.operator import INSTRUCTIONS, Operator, tool
from tests.host.django_project import project
from tests.servers import eventually


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("django")


@pytest.fixture(scope="package")
def database(folder):
    return project.migrate(folder / "shop.sqlite3")


@pytest.fixture(scope="package")
def operator(make_site, folder, database):
    """A server that reloads on save, with one agent that names no project."""
    for name, text in (
        INSTRUCTIONS | tool("plain", "'django' in sys.modules", "import sys")
    ).items():
        (path := folder / "served" / "bystander" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    operator = Operator(make_site, folder / "served", reload=True)
    with closing(operator.site):
        yield operator


@pytest.fixture(scope="package")
def mount(operator, folder, database):
    """Serves the agent of a new copy of the project, which lies outside the served folder."""

    def mount(slug, **changes):
        changes.setdefault("support/.env", f"SHOP_DATABASE={database}\n")
        root = project.write(folder / slug, **changes)
        (folder / "served" / slug).symlink_to(root / "support")
        agent = operator.site.agent(slug, operator.own_token)
        eventually(lambda: agent.get("/info").status_code != 404)
        return agent

    return mount
