import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tests.console.admin.staff import ADD_USERS, log_in_as
from tests.mail_server import mail_server

TOOL = '''\
from agentserve import Approval, tool


@tool(needs_approval=Approval({policy}), approval_timeout={seconds})
def {name}(order: str, cents: int) -> str:
    """Send money for an order."""
    return "sent"
'''
POLICIES = {
    "pay": 'groups=["finance"], describe="Pay {cents} for {order}"',
    "wire": 'groups=["finance"], count=2, editable=["cents"]',
    "refund": "",
    "tip": 'by="user"',
}
# Fay and Gus may decide for finance. The others each lack one thing.
STAFF = """
from django.contrib.auth.models import Group, User
finance, approver = Group.objects.create(name="finance"), Group.objects.get(name="approver")
both = [finance, approver]
for name, groups in dict(fay=both, gus=both, olga=[approver], intern=[finance], left=both).items():
    user = User.objects.create(
        username=name, email=f"{name}@shop.example", is_staff=True, is_active=name != "left"
    )
    user.groups.set(groups)
print(finance.pk)
"""


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        seen = SimpleNamespace(path=self.path, headers=self.headers, body=body, **json.loads(body))
        self.server.requests.append(seen)
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 204)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver():
    """Answers with each of `statuses`, and then takes everything."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Receiver) as server:
        server.requests, server.statuses = [], []
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="package")
def smtp():
    with mail_server() as mailbox:
        yield mailbox


@pytest.fixture(scope="package")
def bank_site(make_site, smtp, tmp_path_factory):
    folder = tmp_path_factory.mktemp("agents")
    (tools := folder / "bank/agent/tools").mkdir(parents=True)
    (tools.parent / "instructions.md").write_text("You move money.\n")
    for name, policy in POLICIES.items():
        (tools / f"{name}.py").write_text(TOOL.format(name=name, policy=policy, seconds=4 * 3600))
    with closing(make_site(folder, smtp.env, delivery_backoff_seconds=0.05)) as site:
        site.finance = site.run_python(ADD_USERS + STAFF)
        site.root = log_in_as(site, "root")
        yield site


@pytest.fixture
def bank(bank_site, smtp):
    """The server, with no target and no delivery."""
    yield bank_site
    bank_site.run_python(
        "from channels_app.models import Delivery\n"
        "from channels_app.notifications.models import Target\n"
        "Target.objects.all().delete(), Delivery.objects.all().delete()"
    )
    smtp.messages.clear()
    smtp.refusals.clear()
