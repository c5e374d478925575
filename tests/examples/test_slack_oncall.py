import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from agentserve.testing import call, say
from tests.channels_app.slack.stand_in import Slack
from tests.channels_app.slack.web_api import ALERTS
from tests.examples.record import EXAMPLES
from tests.servers import Chat, eventually, ok

TEMPLATE = EXAMPLES / "slack-oncall"
COME_DUE = """
from django.utils import timezone
from channels_app.schedules.models import Reminder
Reminder.objects.update(due_at=timezone.now())
"""


class Prometheus(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        [query] = parse_qs(url.query)["query"]
        assert url.path == "/api/v1/query" and "node_filesystem_avail_bytes" in query
        data = json.loads((TEMPLATE / "fixtures" / self.server.fixture).read_text())
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"status": "success", "data": data}).encode())


@pytest.fixture
def prometheus():
    with ThreadingHTTPServer(("127.0.0.1", 0), Prometheus) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.fixture = "disk-full.json"
        yield server
        server.shutdown()


@pytest.fixture
def slack():
    slack = Slack()
    yield slack
    slack.close()
    assert slack.mistakes == []


@pytest.fixture
def oncall(slack, prometheus, own_site, tmp_path):
    """The template, set up as its README says, and without the wait for edits."""
    folder = shutil.copytree(TEMPLATE, tmp_path / "pager", ignore=shutil.ignore_patterns(".*"))
    channel = folder / "agent/channels/slack.py"
    source = channel.read_text().replace("= []", f"= [{ALERTS!r}]")
    channel.write_text(source.replace("watch_bots=", "debounce=0, watch_bots="))
    url = f"http://127.0.0.1:{prometheus.server_port}/"
    site = own_site(tmp_path, slack.env | slack.tokens() | {"PROMETHEUS_URL": url}, dev=True)
    eventually(lambda: slack.sockets)
    return site


def test_an_alert_is_looked_into_and_checked_again_in_its_thread(oncall, slack, prometheus, model):
    measure = call("measure", signal="disk", host="db-1")

    def again(minutes):
        return call("check_again", minutes=minutes, what="disk on db-1")

    def result(request):
        return model.requests[request].messages[-1]["text"]

    model.add(call("skill", name="disk-full"), measure, again(15), again(5), say("94.3% full."))
    alert = {"bot_id": "BALERTS1", "attachments": [{"title": "[FIRING:1] DiskFull db-1:9100"}]}
    root = slack.say("", channel=ALERTS, user=None, subtype="bot_message", **alert)
    slack.await_reply(root, "94.3% full.")
    assert "DiskFull db-1:9100" in result(0)
    assert "Measure `disk`" in result(1)
    assert json.loads(result(2))["healthy"] is False
    agent = oncall.agent("pager")
    [session] = ok(agent.get("/sessions"))["sessions"]
    chat = Chat(agent, session)
    assert len(chat.get("/reminders")["reminders"]) == 1

    prometheus.fixture = "disk-freed.json"
    model.add(measure, again(30), say("Down to 62.5%."))
    oncall.run_python(COME_DUE)
    slack.await_reply(root, "Down to 62.5%.")
    assert result(5).endswith("Check again: disk on db-1")
    assert json.loads(result(6))["healthy"] is True
    assert len(chat.get("/reminders")["reminders"]) == 1

    model.add(call("stop_checking"), say("It is yours."))
    slack.say("I will take it from here", channel=ALERTS, thread=root)
    assert slack.await_reply(root, "It is yours.") == [
        "94.3% full.",
        "Down to 62.5%.",
        "It is yours.",
    ]
    assert chat.get("/reminders")["reminders"] == []
