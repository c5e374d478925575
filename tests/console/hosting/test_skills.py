import pytest
from playwright.sync_api import expect

from tests.console.hosting.test_browser import expect_live, follow, press, publish, unfold

pytestmark = [pytest.mark.browser, pytest.mark.sandbox, pytest.mark.timeout(300)]


def test_an_operator_gives_an_agent_a_shell_and_skills(page, console):
    console.expect("status of 400")
    page.goto("/admin/agents/")
    follow(page, "New agent")
    page.get_by_label("Slug").fill("skilled")
    page.get_by_label("Instructions").fill("Help.")
    unfold(page, "Built-in tools")
    unfold(page, "Skills")
    page.get_by_label("Use shell").check()
    page.get_by_label("Use memory").check()
    for name in ("dropped", "two words"):
        press(page, "Add a skill")
        page.get_by_label("Skill name").last.fill(name)
        page.get_by_label("When to use it").last.fill('When: "asked".')
        page.get_by_label("What to do").last.fill("</textarea>\nSweep.")
    page.get_by_role("button", name="Remove this skill").first.click()
    press(page, "Add a skill")
    press(page, "Create draft")

    expect(page.get_by_text("Skill 1, name: use up to 64")).to_be_visible()
    page.get_by_label("Skill name").fill("tidy")
    press(page, "Create draft")
    publish(page)
    expect_live(page, 1)

    info = page.request.get("/skilled/v1/info").json()
    assert [skill["description"] for skill in info["skills"]] == ['When: "asked".']
    assert {"shell", "memory", "skill"} <= {tool["name"] for tool in info["tools"]}
    follow(page, "Edit")
    expect(page.get_by_label("What to do")).to_have_value("</textarea>\nSweep.")
