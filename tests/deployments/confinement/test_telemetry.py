from contextlib import closing

import pytest

from agentserve.testing import call, say
from tests.deployments.operator import live, tool
from tests.telemetry.receiver import Receiver

pytestmark = pytest.mark.sandbox


def test_a_tools_span_reaches_the_collector_from_a_host_with_no_network(operator, model):
    span = "trace.get_tracer('shop').start_span('count').end()"
    files = tool("count", span, "from opentelemetry import trace")
    with closing(Receiver()) as collector:
        files["agent/agent.toml"] = "egress_domains = []\n"
        files["agent/otel.py"] = (
            f"from agentserve import Telemetry\ntelemetry = Telemetry(endpoint={collector.url!r})"
        )
        live(operator.upload("traced", files))
        model.add(call("count"), say("Done."))

        chat = operator.site.agent("traced", operator.own_token).start("Count")

        trace = collector.trace(chat.id, spans=5)
    assert trace.one("count").parent == trace.one("execute_tool count").id
