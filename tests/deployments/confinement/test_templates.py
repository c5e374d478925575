"""What the templates that run on a checkout need of confinement."""

import pytest

from agentserve.cli.project import templates
from tests.deployments.operator import live, tool

pytestmark = pytest.mark.sandbox


@pytest.mark.parametrize("name", ["demo", "pr-autofixer"])
def test_a_template_with_a_sample_repository_deploys_confined(operator, name):
    live(operator.upload(name, templates.files(name)))


def test_a_confined_tools_command_runs_in_the_sandbox(operator, out_of_reach):
    command = f"pwd; echo $SERVERS_OWN; ls -d {' '.join(out_of_reach)}"
    live(operator.upload("runner", tool("run", f"ctx.sync.shell({command!r}).output")))
    assert operator.call("runner", "run") == "/workspace\n\n"
