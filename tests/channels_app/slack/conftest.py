import pytest

from tests.channels_app.slack.agents import SHAPED, write_desk
from tests.channels_app.slack.stand_in import Slack
from tests.channels_app.slack.web_api import CYD
from tests.servers import eventually


@pytest.fixture(scope="package")
def workspace():
    slack = Slack()
    slack.private = slack.neighbour()
    yield slack
    slack.close()


@pytest.fixture(scope="package")
def slack_site(make_site, workspace, tmp_path_factory):
    """A server on `desk`, which has tokens, and on `front`, which has none."""
    folder = tmp_path_factory.mktemp("agents")
    tokens = workspace.tokens() | workspace.private.tokens("PRIVATE")
    lines = "".join(f"{name}={token}\r\n" for name, token in tokens.items())
    (write_desk(folder / "desk") / ".env").write_text(lines, encoding="utf-8-sig")
    front = write_desk(folder / "front", without=("channels/private", "subagents/"))
    (front / "agent/agent.py").write_text(SHAPED)
    (folder / "desk/agent/mcp_connections").mkdir()
    (folder / "desk/agent/mcp_connections/front.toml").write_text('agent = "front"')
    env = workspace.env | dict.fromkeys(tokens)
    site = make_site(folder, env, dev=True, delivery_backoff_seconds=0.05)
    yield site
    site.close()


def _watched(app):
    eventually(lambda: app.sockets)
    app.mistakes.clear()
    app.api.notified.clear()
    yield app
    assert app.mistakes == []
    # A settled card names whoever decided it. Nothing else may name anyone.
    assert set(app.api.notified) <= {f"<@{CYD}>", *app.may_name}
    app.may_name.clear()


@pytest.fixture
def slack(workspace, slack_site):
    """The test fails if the server broke one of Slack's rules, or notified someone."""
    yield from _watched(workspace)


@pytest.fixture
def private(workspace, slack_site):
    yield from _watched(workspace.private)
