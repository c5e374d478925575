"""One node at a time holds a Slack socket and a GitHub poll."""

import re
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from agentserve.testing import ScriptedModel
from tests.channels_app.github.stand_in import SECRET, StandIn
from tests.channels_app.github.webhook_sender import isolated
from tests.channels_app.schedules.office_agent import respond
from tests.channels_app.slack.stand_in import Slack
from tests.channels_app.slack.web_api import DIRECT
from tests.channels_app.ticket_system import AGENTS
from tests.cluster.nodes import Cluster
from tests.servers import eventually, ok

pytestmark = pytest.mark.postgres

FRONT = ("serve", "--no-turns")
COMBINED = Path(__file__).parents[1] / "channels_app" / "combined"


@pytest.fixture
def cluster(databases, tmp_path):
    agents = shutil.copytree(COMBINED, tmp_path / "agents")
    for part in ("lib", "tools"):
        shutil.copytree(AGENTS / "desk/agent" / part, agents / "bot/agent" / part)
    with (
        StandIn() as fake_github,
        closing(Slack()) as slack,
        ScriptedModel(respond=respond) as model,
    ):
        repo = fake_github.repository()
        env = (
            fake_github.app_env
            | isolated(fake_github, tmp_path)
            | slack.env
            | slack.tokens()
            | model.env
        )
        env |= {"GITHUB_WEBHOOK_SECRET": SECRET, "GITHUB_REPOSITORIES": repo.name}
        with closing(Cluster(agents, tmp_path, env | databases.prepare(tmp_path))) as cluster:
            cluster.fake_github, cluster.repo, cluster.slack = fake_github, repo, slack
            yield cluster


def test_the_socket_and_the_poll_move_on_after_a_pause_a_shutdown_and_a_death(cluster):
    slack, repo = cluster.slack, cluster.repo
    # The worker answers everything, and must never listen.
    worker, *fronts = cluster.launch("worker"), *(cluster.launch(*FRONT) for _ in range(3))
    by_id = {cluster.id_of(node.ready()): node for node in cluster.nodes}
    numbers = []

    def leases():
        return cluster.query("SELECT work, node FROM channels_app_lease WHERE text <> ''")

    def holders(*, but=()):
        """Wait until both are held, and by none of these nodes."""

        def found():
            held = {work: by_id[node] for work, node in leases() if by_id[node] not in but}
            return len(held) == 2 and held

        return eventually(found)

    def is_heard(text):
        eventually(lambda: len(slack.sockets) == 1)
        root, number = slack.say(text, channel=DIRECT), repo.open(text)["number"]
        assert slack.await_reply(root, f"Heard: {text}") == [f"Heard: {text}"]
        eventually(lambda: repo.said(number))
        numbers.append(number)

    def health_on(node):
        channels = ok(node.agent("bot").get("/info"))["channels"]
        return " ".join(each["health"]["text"] for each in channels if each["health"])

    first = holders()["Slack socket"]
    [told] = [f"Node {n} holds the Slack socket" for n, node in by_id.items() if node is first]
    for node in set(fronts) - {first}:
        eventually(lambda node=node: re.search(f"Connected to Slack.*{told}", health_on(node)))
    assert len(slack.sockets) == 1

    with first.paused():
        holders(but=[first])
    eventually(lambda: "holds the Slack socket" in health_on(first))
    is_heard("After a pause")

    (stopped := holders()["Slack socket"]).stop()
    # It has given its leases up, and not left them to run out.
    assert stopped not in [by_id[node] for _, node in leases()]
    (killed := holders(but=[stopped])["GitHub poll"]).kill()
    assert set(holders(but=[stopped, killed]).values()) == set(fronts) - {stopped, killed}
    is_heard("After a death")

    assert [len(repo.said(number)) for number in numbers] == [1, 1]
    assert "holds the" not in worker.server.log and "Connected" not in worker.server.log
    assert not any("Traceback" in node.server.log for node in cluster.nodes)
