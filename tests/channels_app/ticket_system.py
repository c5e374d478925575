"""Drives the `desk` agent as a ticket system and an operator would."""

import csv
import hashlib
import hmac
import io
import json
import re
from pathlib import Path

from agentserve.testing import ScriptedModel, call, say
from tests.console.admin.staff import ADD_USERS, log_in_as
from tests.servers import Chat, eventually

AGENTS = Path(__file__).parent / "agents"
SECRET, PAGER_TOKEN = "tickets-secret-for-tests", "pager-token-for-tests"
LOG = "/admin/channels_app/delivery/"


def echoing_model():
    """Repeats the new messages, unless the last is `TOOL ABOUT [GATE]`."""

    def respond(request):
        new = []
        for message in request.messages:
            new = [] if message["role"] == "assistant" else [*new, message["text"][:100]]
        tool, *words = new[-1].split()
        if tool in ("charge", "refund") and request.messages[-1]["role"] == "user":
            return call(tool, **dict(zip(("about", "gate"), words, strict=False)))
        return say("Re: " + " + ".join(new))

    return ScriptedModel(respond=respond)


def sign(body):
    return "sha256=" + hmac.new(SECRET.encode(), body, hashlib.sha256).hexdigest()


class TicketSystem:
    def __init__(self, make_site, model, **flags):
        env = model.env | {"TICKETS_SECRET": SECRET, "PAGER_TOKEN": PAGER_TOKEN}
        self.model = model
        self.site = make_site(
            AGENTS, env, dev=True, delivery_backoff_seconds=0.02, delivery_attempts=4, **flags
        )
        self.api = self.site.agent("desk")
        self.site.run_python(ADD_USERS)
        self.token = self.site.create_token("ops", "chat", "tools", "deploy")
        self.operator = self.staff("operator")

    def staff(self, name):
        return log_in_as(self.site, name)

    def deliver(self, id, delivery=None, headers=(), **fields):
        return self.post(json.dumps({"id": id, **fields}).encode(), delivery, headers)

    def post(self, body, delivery=None, headers=()):
        sent = {"X-Proof": sign(body), "Content-Type": "application/json"} | dict(headers)
        sent |= {"X-Delivery": delivery} if delivery else {}
        return self.api.post("/channels/tickets/ticket", content=body, headers=sent)

    def chat(self, response):
        assert response.is_success, response.text
        return Chat(
            self.api, self.api.get(f"/session/{response.headers['X-Agent-Sessions']}").json()
        )

    def did(self, what, about):
        return [entry for entry in self.site.ledger(about) if entry["what"] == what]

    def wait_for(self, what, about, count=1):
        eventually(lambda: len(self.did(what, about)) >= count)
        return self.did(what, about)

    def asked(self, text):
        return sum(request.messages[-1]["text"] == text for request in self.model.requests)

    def rows(self, q, **wanted):
        """The delivery log's rows for a search, oldest first, as its CSV export has them."""
        everything = {"select_across": 1, "_selected_action": 0, "index": 0}
        found = self.operator.submit(f"{LOG}?q={q}", action="export_csv", **everything)
        is_csv = "csv" in found.headers["Content-Type"]
        rows = csv.DictReader(io.StringIO(found.text.lstrip("\ufeff") if is_csv else ""))
        return [row for row in reversed(list(rows)) if wanted.items() <= row.items()]

    def row(self, q, **wanted):
        return eventually(lambda: self.rows(q, **wanted))[0]

    def page(self, uid):
        """A search for an id also finds the work that it deferred, which is newer."""
        return re.findall(rf"{LOG}\d+/", self.operator.get(LOG, params={"q": uid}).text)[-1]

    def read(self, uid):
        return self.operator.read(f"{self.page(uid)}change/")

    def press(self, uid, button):
        return self.operator.submit(f"{self.page(uid)}{button}/")
