"""The admin and the playground, with the requests that their pages send."""

from functools import cache, partial
from uuid import uuid4

import pytest

from tests.approvals.cases import CASES, Door
from tests.console.admin.staff import APPROVALS, INBOX, AdminClient, log_in_as, words
from tests.servers import error_of

HTML = {"Accept": "text/html"}


@pytest.fixture(scope="module")
def login(office):
    return cache(partial(log_in_as, office.site))


def outcome(answer):
    return "ok" if answer.is_success else error_of(answer)[1]


def link_of(request, slug="till"):
    """What `ctx.session.url` is."""
    return f"/{slug}/playground?sessionId={request.chat.id}"


class StaffDoor(Door):
    def __init__(self, office, login):
        super().__init__(office)
        self.staff = {name: login(name) for name in office.tokens}

    def ask(self, tool="refund"):
        request = super().ask(tool)
        self.card = f"{INBOX}{self.office.row_id(request)}/"
        return request


class AdminDoor(StaffDoor):
    def sees(self, who, request):
        pages = (INBOX, f"{INBOX}changes/", self.card, APPROVALS)
        [seen] = {request.order in self.staff[who].get(page).text for page in pages}
        return seen

    def decide(self, who, request, decision="approve", input=None, revision=0):
        typed = {f"input.{name}": str(value) for name, value in (input or {}).items()}
        return outcome(
            self.staff[who].submit(self.card, decision=decision, revision=revision, **typed)
        )


class PlaygroundDoor(StaffDoor):
    def sees(self, who, request):
        page = self.staff[who].get(link_of(request), headers=HTML, follow_redirects=True)
        assert page.status_code == 200
        assert (request.asked["summary"] in page.text) == ("Approve<" in page.text)
        return request.asked["summary"] in page.text

    def decide(self, who, request, decision="approve", input=None, revision=0):
        client = self.staff[who]
        [csrf] = [value for name, value in client.cookies.items() if name.endswith("_csrf")]
        answer = client.post(
            f"/till/v1{request.chat.path}/approvals/{request.call_id}",
            json={"decision": decision, "revision": revision, "input": input},
            headers={"X-CSRFToken": csrf, "X-Agent-Press": uuid4().hex},
        )
        return outcome(answer)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("door", [AdminDoor, PlaygroundDoor])
def test_the_case_holds_at_the_door(office, login, door, case):
    case(door(office, login))


def test_a_sessions_link_leads_an_approver_to_the_card_and_decides_nothing(office, login):
    request = office.ask()
    card = f"{INBOX}{office.row_id(request)}/"

    page = login("alice").get(link_of(request), follow_redirects=True)
    login("alice").get(card, params={"decision": "approve"})

    assert page.url.path == card and office.is_pending(request)
    for part in ("Refund 900 of 1200.", "Asked by token:rita", "For finance", "Last messages"):
        assert part in words(page)
    assert login("alice").get(f"/till/v1{request.chat.path}/events").status_code == 403
    office.decide("bob", request, "deny", reason="Too old")
    assert office.ran_with(request) == []
    assert "Reason Too old" in login("alice").read(link_of(request))


def test_a_card_works_before_its_script_has_loaded(office, login):
    request, alice = office.ask(), login("alice")
    with AdminClient(office.site.url, headers=HTML, cookies=alice.cookies) as browser:
        press = partial(browser.submit, f"{INBOX}{office.row_id(request)}/", decision="approve")

        assert "Nothing was decided. cents: Enter a whole" in words(press(**{"input.cents": "5,0"}))
        assert "You approved this call." in words(press(**{"input.cents": "500"}))
    assert office.ran_with(request) == [500]
