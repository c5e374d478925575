import pytest
from playwright.sync_api import expect

from agentserve.testing import say
from tests.console.admin.staff import INBOX, log_in_as

pytestmark = pytest.mark.browser


@pytest.fixture
def page_of(office, new_page):
    def open_page(name, path):
        page = new_page(base_url=office.site.url)
        log_in_as(office.site, name).share_login(page)
        page.goto(path)
        return page

    return open_page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_the_admins_card_makes_its_reader_look_at_a_colleagues_change(office, page_of, console):
    request = office.ask("payout")
    page = page_of("alice", f"{INBOX}{office.row_id(request)}/")
    card, cents = page.get_by_role("article"), page.get_by_label("Cents")
    cents.fill("7,00")
    cents.press("Enter")
    console.expect("status of 400")
    button(page, "Approve").click()
    expect(card).to_contain_text("cents: Enter a whole number")
    page.get_by_label("Reason").fill("Checked the invoice")

    office.scripts.extend(request.order, say("Noted."))
    request.chat.send("<b>Never mind</b>")
    expect(card).to_contain_text("There is a new message: “<b>Never mind</b>”")

    office.decide("bob", request, input={"cents": 500})
    button(page, "Show the change").wait_for()
    expect(button(page, "Approve")).to_have_count(0)
    button(page, "Show the change").click()
    expect(card).to_contain_text("Changed from 900")
    expect(card).to_contain_text("1 more must approve.")
    expect(card).to_contain_text("after the request")
    button(page, "Approve").click()

    expect(card).to_contain_text("You approved this call.")
    assert office.ran_with(request) == [500]
    assert request.chat.wait_for("approval.resolved")["reason"] == "Checked the invoice"
    request.chat.wait_for("turn.completed", 2)


def test_the_playgrounds_card_keeps_what_was_typed_and_stops_at_a_change(office, page_of):
    request = office.ask("payout", office.customer("ada"))
    page = page_of("rita", f"/till/playground?sessionId={request.chat.id}")
    card, cents = page.get_by_role("article", name="Approval of payout"), page.get_by_label("Cents")
    cents.fill("700")

    office.decide("alice", request)
    expect(card).to_contain_text("1 more must approve.")
    expect(cents).to_have_value("700")
    office.decide("bob", request, input={"cents": 800})
    expect(card).to_contain_text("Changed from 900")
    expect(button(page, "Approve")).to_have_count(0)
    button(page, "I have read it").click()
    cents.fill("500")
    button(page, "Approve").click()
    expect(card).to_contain_text("Approved by user:rita.")
    office.decide("alice", request, revision=2)

    expect(page.get_by_text("Changed and approved by user:rita and ")).to_be_visible()
    assert office.ran_with(request) == [500]


def test_a_sessions_link_shows_the_card_to_an_approver_with_a_token(office, page, console):
    request = office.ask()
    console.expect("status of 401")
    page.goto(f"{office.site.url}/till/playground?sessionId={request.chat.id}")
    page.get_by_label("Token").fill(office.tokens["alice"])
    button(page, "Use token").click()

    expect(page.get_by_role("list", name="Last messages")).to_contain_text(request.order)
    page.get_by_label("Cents").fill("500")
    button(page, "Approve").click()

    expect(page.get_by_role("article")).to_contain_text("Changed and approved by token:alice")
    assert office.ran_with(request) == [500]
