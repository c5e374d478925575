import gc
import os
from collections import Counter
from contextlib import ExitStack
from functools import cache
from itertools import takewhile
from pathlib import Path

import pytest

from agentserve.garbage_collection import collect_rarely
from agentserve.hosted_providers import MODEL_SETTINGS
from agentserve.masking import maskers
from agentserve.testing import ScriptedModel
from tests.databases import Databases
from tests.servers import AGENTS, ServerProcess

pytest_plugins = ["tests.requirements", "tests.browser"]

TESTS = Path(__file__).parent
# The parts whose SQL or locking differs between the databases. CI repeats these on PostgreSQL.
SQL = (
    "approvals/test_api_and_cli_doors.py",
    "attachments/test_lifetime.py",
    "end_users/erasure",
    "knowledge/test_indexing.py",
    "knowledge/test_search.py",
    "sessions/lifecycle",
    "sessions/test_batches.py",
    "sessions/test_caps.py",
    "sessions/test_search.py",
)

collect_rarely()

# A developer's own keys and settings must not reach the servers that tests start.
for name in list(os.environ):
    own = name.startswith(("OPENAI_", "ANTHROPIC_", "AGENTSERVE_", "OTEL_", "REDIS_URL"))
    cloud = name.startswith(("AWS_", "AZURE_", "GOOGLE_")) or name in MODEL_SETTINGS
    if (own or cloud) and name != "AGENTSERVE_CACHE_DIR":
        del os.environ[name]
# Nor may a cloud's library ask this machine's metadata service for its credentials.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    AZURE_TOKEN_CREDENTIALS="EnvironmentCredential",
)


@pytest.hookimpl(tryfirst=True)  # xdist reads the groups in this hook too.
def pytest_collection_modifyitems(items):
    """Tests that share servers run on one worker, one after the other.

    Groups with a test that needs extra time go first, and then those with the most tests of a
    server, so that no worker is left alone with a long one.
    """
    slow = {_group(item.path.parent) for item in items if item.get_closest_marker("timeout")}
    size = Counter(_group(item.path.parent) for item in items if "make_site" in item.fixturenames)
    items.sort(key=lambda item: ((at := _group(item.path.parent)) not in slow, -size[at], at))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group(item.path.parent)))
        if _is_standalone(item):
            item.add_marker(pytest.mark.standalone)
        if any(item.path.is_relative_to(TESTS / part) for part in SQL):
            item.add_marker(pytest.mark.sql)


def pytest_collection_finish():
    gc.freeze()  # Full collections then skip every test module, and all that they import.


def _is_standalone(item):
    """Such a test runs in `make test`, and would do exactly the same with PostgreSQL at hand."""
    fixtures = {"databases", "db", "transactional_db", "django_db_setup"}
    markers = {"django_db", "postgres", "sandbox", "redis", "initdb", "pgbouncer"}
    return not (
        fixtures.intersection(item.fixturenames)
        or markers.intersection(marker.name for marker in item.iter_markers())
        or hasattr(item.module, "POSTGRES_URL")
    )


@cache
def _group(folder):
    """The nearest folder whose conftest.py has shared servers, or else the folder itself."""
    above = takewhile(lambda path: path != TESTS, (folder, *folder.parents))
    nearest = next((path for path in above if (path / "conftest.py").exists()), folder)
    return os.path.relpath(nearest, TESTS.parent)


@pytest.fixture(autouse=True)
def own_secrets(monkeypatch):
    """A process masks a value for good, so one test's secret would garble another's text."""
    for masker in (maskers.everything, maskers.server):
        for name in ("_labels", "_known"):
            monkeypatch.setattr(masker, name, getattr(masker, name).copy())
    monkeypatch.setattr(maskers, "_agents", {})
    monkeypatch.setattr(maskers, "_shared", set())
    with maskers.using(maskers.everything):
        yield


@pytest.fixture(scope="session")
def databases(tmp_path_factory):
    databases = Databases(tmp_path_factory.mktemp("template"))
    yield databases
    databases.close()


@pytest.fixture(scope="session")
def scripted():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def model(scripted):
    """The scripted model of every server. The test fails unless it used its steps exactly."""
    yield scripted
    try:
        scripted.verify()
    finally:
        scripted.reset()


@pytest.fixture(scope="session")
def make_site(databases, scripted, tmp_path_factory):
    """Starts a server that the caller closes. `flags` are settings, as `serve()` takes them.

    Given an earlier one's DATABASE_URL, it is a node of that cluster and shares its state root.
    """
    roots = {}

    def make(path=AGENTS, env=None, state_root=None, **flags):
        folder, env = tmp_path_factory.mktemp("site"), env or {}
        if env.get("DATABASE_URL") not in roots:
            env = databases.prepare(folder / "state") | env
        if url := env.get("DATABASE_URL"):
            state_root = state_root or roots.setdefault(url, folder / "state")
        return ServerProcess(path, folder, scripted.env | env, flags, state_root)

    return make


@pytest.fixture
def own_site(make_site):
    """Starts servers for one test, which may kill or configure them."""
    with ExitStack() as stack:

        def start(*args, **flags):
            site = make_site(*args, **flags)
            stack.callback(site.close)
            return site

        yield start


@pytest.fixture(scope="session")
def site(make_site):
    """A server with default settings on `tests/agents`, shared by tests that leave it running."""
    site = make_site(fresh=True)
    yield site
    site.close()


@pytest.fixture(scope="session")
def shop(site):
    return site.agent("shop")
