import pytest

from tests.deployments.operator import Operator
from tests.deployments.traffic import call_named_tool
from tests.evals.runs.agents import DESK, write


@pytest.fixture(scope="package")
def operator(make_site, tmp_path_factory):
    """One server under --dev, which has `desk` on its disk and takes deployments."""
    folder = tmp_path_factory.mktemp("evaluated")
    write(folder / "desk", DESK)
    operator = Operator(make_site, folder, dev=True)
    operator.folder, operator.desk = folder, operator.site.agent("desk")
    yield operator
    operator.site.close()


@pytest.fixture
def tool_calling_model(model, monkeypatch):
    monkeypatch.setattr(model, "respond", call_named_tool)
