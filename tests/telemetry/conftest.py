from contextlib import closing

import pytest

from tests.sessions.scripted_agents import running_scripts
from tests.telemetry.agents import API_KEY, SECRETS, build_agents
from tests.telemetry.receiver import Receiver


@pytest.fixture(scope="module")
def scripts():
    with running_scripts() as scripts:
        yield scripts


@pytest.fixture(scope="module")
def collector():
    """The one that the server's variables name."""
    with closing(Receiver()) as receiver:
        yield receiver


@pytest.fixture(scope="module")
def own_collector():
    with closing(Receiver()) as receiver:
        yield receiver


@pytest.fixture(scope="module")
def stuck_collector():
    with closing(Receiver(hangs=True)) as receiver:
        yield receiver


@pytest.fixture(scope="module")
def server(make_site, scripts, collector, own_collector, stuck_collector, tmp_path_factory):
    agents = build_agents(tmp_path_factory.mktemp("agents"), own_collector, stuck_collector)
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{API_KEY}",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "600",
        "OTEL_SERVICE_NAME": "back-office",
        "OTEL_RESOURCE_ATTRIBUTES": "deployment.environment.name=test",
        "OTEL_BSP_SCHEDULE_DELAY": "20",
        "OTEL_METRIC_EXPORT_INTERVAL": "500",
        "NO_PROXY": "127.0.0.1",
    }
    site = make_site(agents, scripts.model.env | env | SECRETS, bearer_token="shared-token")
    yield site
    site.close()


@pytest.fixture(scope="module")
def agent(server):
    return lambda slug, **headers: server.agent(slug, "shared-token", **headers)
