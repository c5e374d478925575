import re
import socket

import httpx
import pytest

from agentserve.server_handle import announced
from tests.cli.shell import agentserve, printed, read_until, started, write_shop
from tests.servers import eventually

pytestmark = pytest.mark.sqlite


def test_serve_takes_flags_over_their_twins(shop, tmp_path, databases):
    databases.copy_sqlite(tmp_path)
    twins = {"AGENTSERVE_NO_PLAYGROUND": "1", "AGENTSERVE_BEARER_TOKEN": "from-twin"}
    flags = ["--dir", shop, "--state-root", tmp_path, "--port", 0, "--mode", "single"]
    with started("serve", *flags, "--bearer-token", "from-flag", env=twins) as server:
        url, _ = eventually(lambda: announced(tmp_path))

        def status(path, token):
            headers = {"Authorization": f"Bearer {token}"}
            return httpx.get(url + path, headers=headers, trust_env=False).status_code

        assert status("/v1/info", "from-flag") == 200
        assert status("/v1/info", "from-twin") == 401
        assert status("/playground", "from-flag") == 404
        server.terminate()
        assert server.wait(30) == 0


def test_dev_serves_a_tool_as_it_was_last_saved(tmp_path):
    shop = write_shop(tmp_path / "shop")
    tool = shop / "agent" / "tools" / "add.py"

    def add():
        return printed(agentserve("call", "add", "--input", '{"a": 3, "b": 4}', cwd=shop))["result"]

    with started("dev", shop, "--port", 0):
        eventually(lambda: announced(shop / ".agentserve"))
        assert add() == 7
        tool.write_text(tool.read_text().replace("a + b", "a * b"))
        eventually(lambda: add() == 12)


LACKING = {
    "agent.py": 'from agentserve import Agent\nagent = Agent(model="chat:m", secrets=["TILL_KEY"])',
    "channels/slack.py": "from agentserve import SlackChannel\nchannel = SlackChannel()",
}
LINK = "Open this link, which signs you in: "


def test_dev_says_what_its_only_agent_lacks(tmp_path):
    with started("dev", write_shop(tmp_path / "shop", **LACKING), "--port", 0) as server:
        assert "the secret TILL_KEY is not set" in read_until(server.stderr, LINK)


def test_dev_prints_one_link_for_several_agents_and_what_one_lacks_once_it_is_edited(tmp_path):
    shop, _ = (write_shop(tmp_path / slug, **LACKING) for slug in ("shop", "stall"))

    with started("dev", tmp_path, "--port", 0) as server:
        told = read_until(server.stderr, LINK)
        url = re.match(r"http://[^/]+", server.stderr.readline())[0]
        assert "2 agents" in told and "http" not in told and "TILL_KEY" not in told

        def page(path):
            return httpx.get(url + path, headers={"Accept": "text/html"}, trust_env=False).text

        assert "1 warning" in page("/")
        assert "TILL_KEY" in page("/shop/playground?view=agent")
        eventually(lambda: "SLACK_BOT_TOKEN" in page("/stall/playground?view=channels"))

        (shop / "agent/instructions.md").write_text("You run a bigger shop.")
        told = read_until(server.stderr, "Reloaded shop")
        assert "TILL_KEY" in told and "stall" not in told


def test_a_port_in_use_is_named_with_no_traceback(shop, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = agentserve("serve", "--dir", shop, "--state-root", tmp_path, "--port", port, code=1)
    assert str(port) in done.stderr
    assert "--port" in done.stderr


def test_manage_migrates_a_new_state_root_and_hands_django_its_arguments(tmp_path):
    count = "from django.contrib.auth.models import User; print(User.objects.count())"
    assert agentserve("manage", "--dir", tmp_path, "shell", "-v0", "-c", count).stdout == "0\n"
    assert (tmp_path / ".agentserve" / "db.sqlite3").exists()
    helped = agentserve("manage", "migrate", "--help", "--state-root", tmp_path / ".agentserve")
    assert "--fake-initial" in helped.stdout


def test_dev_prints_nothing_after_its_link_about_indexing_the_documents(tmp_path):
    shop = write_shop(tmp_path / "shop", **{"knowledge/returns.md": "You have 45 days."})
    with started("dev", shop, "--port", 0) as server:
        read_until(server.stderr, LINK)
        url = re.match(r"http://[^/]+", server.stderr.readline())[0]
        query = ("call", "search_knowledge", "--input", '{"query": "days"}')
        assert "45 days" in agentserve(*query, "--url", f"{url}/shop").stdout

        (shop / "agent/instructions.md").write_text("You run a bigger shop.")
        assert read_until(server.stderr, "Reloaded shop").count("\n") == 0
