"""Acting as a user and rating a turn, in a browser."""

import json

import pytest

from agentserve.testing import call, say
from tests.end_users.conftest import new_id


@pytest.mark.browser
def test_an_operator_acts_as_a_user_and_turns_the_bad_answer_into_an_eval(
    users_site, staff, scripts, new_page
):
    from playwright.sync_api import expect

    user_id, message = new_id(), f"Who am I, {new_id()}?"
    scripts.plan(message, call("whoami"), say("No idea."))
    page = new_page(base_url=users_site.url)
    staff("operator").share_login(page)
    page.goto("/shop/playground")
    page.get_by_label("As user").check()
    page.get_by_label("User id").fill(user_id)
    page.get_by_label("User name").fill("Ada")
    page.get_by_label("User claims").fill("plan: pro")

    page = page.context.new_page()
    page.goto("/shop/playground")
    expect(page.get_by_label("User id")).to_have_value(user_id)
    page.get_by_role("textbox", name="Message").fill(message)
    page.keyboard.press("Enter")
    expect(page.locator("#composer-error")).to_contain_text("must be a JSON object")
    page.get_by_label("User claims").fill('{"plan": "pro"}')
    page.get_by_role("button", name="Send").click()
    page.get_by_role("button", name="Rate down").click()
    page.get_by_label("Comment").fill("It knows my name")
    page.keyboard.press("Enter")
    expect(page.locator(".feedback [role=status]")).to_have_text("Saved")

    seen = json.loads(scripts.told(message)[0])["user"]
    assert seen == {"id": user_id, "name": "Ada", "claims": {"plan": "pro"}}
    page.reload()
    expect(page.get_by_label("Your message")).to_contain_text(f"From {user_id}")
    expect(page.get_by_role("button", name="Rate down")).to_have_attribute("aria-pressed", "true")
    with page.expect_download() as download:
        page.get_by_role("button", name="Turn into an eval").click()
    assert "complaint: It knows my name" in download.value.path().read_text()


def test_a_viewer_can_neither_rate_nor_act_as_a_user(answered, staff):
    page = staff("viewer").get("/shop/playground", params={"sessionId": answered().id}).text
    assert "It ships in a year." in page
    assert "Rate down" not in page
    assert "asUser" not in page
