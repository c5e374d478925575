import pytest

from tests.deployments.operator import Operator
from tests.deployments.traffic import obey
from tests.evals.runs.agents import DESK, write


@pytest.fixture(scope="package")
def host(make_site, tmp_path_factory):
    """One server under --dev, which has `desk` on its disk and takes deployments."""
    folder = tmp_path_factory.mktemp("evaluated")
    write(folder / "desk", DESK)
    host = Operator(make_site, folder, dev=True)
    host.folder, host.desk = folder, host.site.agent("desk")
    yield host
    host.site.close()


@pytest.fixture
def obedient(model, monkeypatch):
    monkeypatch.setattr(model, "respond", obey)
