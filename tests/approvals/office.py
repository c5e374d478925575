"""A server with a finance team, and the requests that wait for it."""

from dataclasses import dataclass
from uuid import uuid4

from django.contrib.auth.hashers import make_password

from agentserve.testing import call, say
from tests.console.admin.staff import PASSWORD
from tests.servers import Chat, data, eventually, ok

# Alice and Bob may only decide. Rita and Olga may also chat and read every session.
PEOPLE = {
    "alice": ("finance", "approver"),
    "bob": ("finance", "approver"),
    "rita": ("finance", "operator"),
    "olga": ("Finance", "operator"),
}

_ADD_PERSON = """
from django.contrib.auth.models import Group, User
from agentserve.access.tokens import create_token
groups = [Group.objects.get_or_create(name=each)[0] for each in {groups!r}]
user = User.objects.create(
    username={name!r}, email="{name}@shop.example", password={password!r}, is_staff=True
)
user.groups.set(groups)
scopes = ["approve", "chat", "tools"] if "operator" in {groups!r} else ["approve"]
print(create_token({name!r}, scopes, actor="user:{name}", groups=groups[:1])[1])
"""


@dataclass
class Request:
    """`order` names both the conversation's script and its entries in the ledger."""

    chat: Chat
    order: str
    asked: dict

    @property
    def call_id(self):
        return self.asked["callId"]


class Office:
    """Each person has a staff login with `PASSWORD`, and a token that they made themselves."""

    def __init__(self, site, scripts):
        self.site, self.scripts = site, scripts
        hashed = make_password(PASSWORD)
        self.tokens = {
            name: site.run_python(_ADD_PERSON.format(name=name, groups=groups, password=hashed))
            for name, groups in PEOPLE.items()
        }
        self._backend = site.create_token("backend", "chat", "users")

    def api(self, name, slug="till"):
        return self.site.agent(slug, self.tokens[name])

    def customer(self, user_id, slug="till"):
        return self.site.agent(slug, self._backend, **{"X-Agent-User": user_id})

    def ask(self, tool="refund", agent=None, **input):
        """Have Rita, or another client, ask for a call of 900 cents. The model then says Done."""
        order = f"order-{uuid4().hex[:8]}"
        step = call(tool, **{"order": order} | (input or {"cents": 900}))
        chat = self.scripts.start(agent or self.api("rita"), order, step, say("Done."))
        return Request(chat, order, chat.wait_for("approval.requested"))

    def row_id(self, request):
        """What the admin's pages know the request by."""
        row = f"Approval.objects.get(call_id={request.call_id!r})"
        return int(self.site.run_python(f"from sessions.models import Approval\nprint({row}.pk)"))

    def is_pending(self, request):
        return not data(request.chat.events(), "approval.resolved")

    def ran_with(self, request):
        """Wait for the turn to end, and return the cents of each time that the tool ran."""
        eventually(lambda: data(request.chat.events(), "turn.completed"))
        return [entry["cents"] for entry in self.site.ledger(request.order)]

    def decide(self, name, request, decision="approve", slug="till", **body):
        path = f"{request.chat.path}/approvals/{request.call_id}"
        return self.api(name, slug).post(path, json={"decision": decision, **body})

    def listed(self, name, slug="till", **filters):
        approvals = ok(self.api(name, slug).get("/approvals", params=filters))["approvals"]
        return {each["callId"]: each for each in approvals}
