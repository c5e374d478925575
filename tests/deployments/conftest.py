import pytest

from tests.deployments.operator import Operator
from tests.deployments.traffic import call_named_tool


@pytest.fixture(scope="package")
def operator(make_site, tmp_path_factory):
    """One server for the tests of builds. Each test has slugs and package names of its own."""
    limits = {"max_source_bytes": 2**21, "max_source_files": 100, "import_seconds": 8}
    operator = Operator(make_site, tmp_path_factory.mktemp("hosting"), **limits)
    yield operator
    operator.site.close()


@pytest.fixture
def tool_calling_model(model, monkeypatch):
    """The model runs whichever tool a message names, and repeats its result."""
    monkeypatch.setattr(model, "respond", call_named_tool)
