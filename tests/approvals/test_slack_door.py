"""The table of cases in Slack, where Rita asks in a thread and the others use its dialog."""

import shutil
from contextlib import closing
from uuid import uuid4

import pytest

from agentserve.testing import call, say
from tests.approvals.cases import CASES, Door
from tests.approvals.conftest import AGENTS
from tests.approvals.office import PEOPLE, Office, Request
from tests.channels_app.slack.agents import chat_of
from tests.channels_app.slack.stand_in import Slack
from tests.channels_app.slack.web_api import DIRECT
from tests.servers import eventually
from tests.sessions.scripted_agents import running_scripts

MEMBERS = {name: f"U{name.upper()}" for name in PEOPLE}
CHANNEL = "from agentserve import SlackChannel\n\nchannel = SlackChannel(stream=False)\n"
LINK = f"""
from django.contrib.auth.models import User
for name, member in {MEMBERS!r}.items():
    User.objects.get(username=name).slack_accounts.create(member_id=member)
"""
# Slack shows a refusal's words, and not its code.
CODES = {
    "forbidden": ("Only a member", "You asked for this call"),
    "already_resolved": ("The approval was", "The approval has expired"),
    "conflict": ("You have approved", "A colleague has changed"),
    "invalid_request": ("input:",),
}


def code_of(words):
    [code] = [code for code, starts in CODES.items() if words.startswith(starts)]
    return code


class SlackDoor(Door):
    """Each revision's dialog is opened once and kept, as by someone who leaves it on the screen."""

    def __init__(self, office, slack):
        super().__init__(office)
        self._slack = slack

    def ask(self, tool="refund"):
        order, slack = f"order-{uuid4().hex[:8]}", self._slack
        self.office.scripts.plan(order, call(tool, order=order, cents=900), say("Done."))
        root = slack.say(order, channel=DIRECT, user=MEMBERS["rita"])
        self._card = eventually(lambda: slack.replies(root))[0]
        chat = chat_of(self.office.site, root, "till")
        request = Request(chat, order, chat.wait_for("approval.requested"))
        self._dialogs = {0: self._open("alice", request)}
        return request

    def sees(self, who, request):
        assert "refund" not in self._card.shown and "900" not in self._card.shown
        return request.order in str(self._open(who, request))

    def decide(self, who, request, decision="approve", input=None, revision=0):
        view = self._dialogs.get(revision) or self._open(who, request)
        if isinstance(view, str):
            return code_of(view)
        entries = {name.capitalize(): str(value) for name, value in (input or {}).items()}
        labels = {block["label"]["text"] for block in view["blocks"] if block["type"] == "input"}
        if not entries.keys() <= labels:
            return "invalid_request"  # A fixed field has no control to type in.
        errors = self._slack.submit(view, MEMBERS[who], Decision=decision.capitalize(), **entries)
        return code_of(errors["Decision"]) if errors else "ok"

    def _open(self, who, request):
        """Return the dialog, or the words with which it was refused."""
        slack, before = self._slack, len(self._slack.api.whispers)
        # A request that expires at once may have lost its button by now.
        button = {
            "action_id": "agentserve_review",
            "value": f"{request.call_id} 0 {request.chat.id}",
        }
        trigger = slack.press(
            self._card, "", MEMBERS[who], self._card.buttons.get("Review", button)
        )
        eventually(lambda: trigger in slack.api.views or slack.api.whispers[before:])
        return slack.api.views.get(trigger) or slack.api.whispers[before].text


@pytest.fixture(scope="module")
def door(make_site, tmp_path_factory):
    till = shutil.copytree(AGENTS / "till", tmp_path_factory.mktemp("slack") / "till")
    (till / "agent/channels").mkdir(exist_ok=True)
    (till / "agent/channels/slack.py").write_text(CHANNEL)
    with running_scripts() as scripts, closing(Slack()) as slack:
        env = scripts.model.env | slack.env | slack.tokens()
        with closing(make_site(till, env, dev=True)) as site:
            office = Office(site, scripts)
            site.run_python(LINK)
            yield SlackDoor(office, slack)
        assert slack.mistakes == []


@pytest.mark.parametrize("case", CASES)
def test_the_case_holds_in_slack(door, case):
    case(door)
