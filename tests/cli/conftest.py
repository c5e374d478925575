from functools import partial

import pytest

from agentserve import serve
from agentserve.testing import ScriptedModel
from tests.cli.shell import agentserve, write_shop


@pytest.fixture(scope="package")
def shop_model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def model(shop_model):
    yield shop_model
    try:
        shop_model.verify()
    finally:
        shop_model.reset()


@pytest.fixture(scope="package")
def shop(tmp_path_factory, databases):
    folder = write_shop(tmp_path_factory.mktemp("cli") / "shop")
    databases.copy_sqlite(folder / ".agentserve")
    return folder


@pytest.fixture
def own_shop(tmp_path, databases):
    """A folder that no server serves yet."""
    folder = write_shop(tmp_path / "shop")
    databases.copy_sqlite(folder / ".agentserve")
    return folder


@pytest.fixture(scope="package")
def shop_server(shop, shop_model):
    with serve(shop, env=shop_model.env) as server:
        yield server


@pytest.fixture
def cli(shop, shop_server):
    """The command, run in a folder whose server is up."""
    return partial(agentserve, cwd=shop)
