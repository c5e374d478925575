import pytest
from playwright.sync_api import expect

from agentserve.testing import fail, say
from tests.console.admin.staff import PASSWORD, log_in_as
from tests.console.hosting.test_browser import BUILD, expect_live, follow, press, publish
from tests.servers import ok

pytestmark = [pytest.mark.browser, pytest.mark.timeout(300)]


class DraftChat:
    def __init__(self, page):
        self.frame = page.frame_locator("#draft-chat")
        self.replies = self.frame.get_by_role("article", name="Reply").locator(".markdown")

    def send(self, text):
        self.frame.get_by_role("textbox", name="Message", exact=True).fill(text)
        self.frame.get_by_role("button", name="Send", exact=True).click()


def test_a_draft_is_tried_beside_the_form_and_its_eval_keeps_a_bad_change_from_callers(
    hosting_site, page, model
):
    page.goto("/admin/agents/-/new/form/")
    page.get_by_label("Slug").fill("returns")
    page.get_by_label("Instructions").fill("Returns take 30 days.")
    press(page, "Create draft")
    chat = DraftChat(page)
    model.add(say("You have 30 Days."))
    chat.send("How long do I have?")
    expect(chat.replies).to_have_text(["You have 30 Days."], **BUILD)
    outsider = hosting_site.create_token("outsider", "chat")
    early = hosting_site.agent("returns", outsider).post("/session", json={"message": "Hi"})
    assert "has not been published yet" in early.text
    assert "returns" not in str(ok(hosting_site.agent("", outsider).get("/agents")))

    chat.frame.get_by_role("link", name="Save as eval").click()
    page.get_by_label("The last reply must contain").fill("30 days\n")
    press(page, "Save eval")
    model.add(say("It is 30 days."))
    follow(page, "Review and publish")
    expect(page.get_by_label("Go live only if the evals pass")).to_be_checked()
    press(page, "Publish")
    caller = hosting_site.agent("returns", page.locator("#token").inner_text())
    expect_live(page, 1)

    follow(page, "Edit")
    page.get_by_label("Instructions").fill("Returns take 7 days.")
    press(page, "Save draft")
    expect(page.locator("#draft-status")).to_have_text("unpublished changes")
    model.add(say("Now it is 7 days."))
    chat.send("And now?")
    expect(chat.replies).to_have_text(["You have 30 Days.", "Now it is 7 days."], **BUILD)
    assert "take 7 days" in str(model.requests[-1].body)
    assert "take 30 days" in ok(caller.get("/info"))["instructions"]

    follow(page, "Evals")
    model.add(say("It is 7 days."), say("It is 7 days."))
    press(page, "Run on the draft")
    expect(page.get_by_role("list", name="Evals")).to_contain_text("Got: 'It is 7 days.'", **BUILD)
    follow(page, "Review and publish")
    expect(page.locator("ins")).to_have_text(["Returns take 7 days."])
    press(page, "Publish")
    expect(page.get_by_role("alert")).to_contain_text("how-long-do-i-have failed", **BUILD)
    expect_live(page, 1)

    model.add(fail(401, "Bad key"))
    caller.start("Hello").settle()
    page.reload()
    expect(page.locator("#status")).to_have_text("cannot answer")


def test_what_was_typed_outlasts_an_expired_sign_in_and_a_missing_key_is_not_live(
    hosting_site, new_page
):
    page = new_page(base_url=hosting_site.url)
    (visitor := log_in_as(hosting_site, "deployer")).share_login(page)
    page.goto("/admin/agents/-/new/form/")
    page.get_by_label("Slug").fill("keyless")
    page.get_by_label("Instructions").fill("A long morning's work.")
    page.get_by_label("Model", exact=True).fill("mistral:small")
    visitor.submit("/admin/logout/")

    press(page, "Create draft")
    with page.expect_popup() as opened:
        follow(page, "Sign in in a new tab")
    opened.value.get_by_label("Username").fill("deployer")
    opened.value.get_by_label("Password").fill(PASSWORD)
    opened.value.get_by_label("Password").press("Enter")
    opened.value.wait_for_url(f"{hosting_site.url}/admin/")
    press(page, "Create draft")

    expect(page.locator("#draft-status")).to_be_visible()
    expect(page.get_by_label("Instructions")).to_have_value("A long morning's work.")
    publish(page)
    expect(page.locator("#status")).to_have_text("cannot answer", **BUILD)
    expect(page.get_by_role("alert")).to_contain_text("needs MISTRAL_API_KEY")
