import re

import pytest

from tests.console.admin.staff import TOKENS, words
from tests.servers import error_of

VALUE = re.compile(r"ast_[\w-]{40,}")


def test_a_token_is_shown_once_works_and_is_revoked(admin_site, staff):
    root = staff("root")
    made = root.submit(f"{TOKENS}add/", name="<b>deployer", agent="shop", scopes=["chat"], days=7)
    value = VALUE.search(made.text)[0]
    assert "no-store" in made.headers["Cache-Control"]
    assert "set-cookie" not in made.headers or value not in made.headers["set-cookie"]
    assert admin_site.agent("shop", value).get("/sessions").status_code == 200
    assert error_of(admin_site.agent("cracked", value).get("/sessions")) == (403, "forbidden")

    listed = root.get(TOKENS, params={"q": "deployer"})
    assert f"<b>deployer {value[:8]}… shop chat active" in words(listed)
    pk = re.search(r'name="_selected_action" value="(\d+)"', listed.text)[1]
    assert "Revoked 1 token." in words(root.act(TOKENS, "revoke", pk))
    assert error_of(admin_site.agent("shop", value).get("/sessions")) == (401, "unauthenticated")
    assert value not in listed.text + admin_site.manage("dumpdata") + admin_site.server.log


@pytest.mark.parametrize(
    "wrong", [{"name": ""}, {"scopes": []}, {"scopes": ["root"]}, {"agent": "x"}, {"days": 10**9}]
)
def test_a_wrong_field_makes_no_token(staff, wrong):
    fields = {"name": "never-made", "scopes": ["chat"]} | wrong
    response = staff("root").submit(f"{TOKENS}add/", **fields)

    assert response.status_code == 200 and not VALUE.search(response.text)
    assert "Nothing matches" in staff("root").read(TOKENS, q="never-made")


@pytest.mark.browser
def test_neither_reload_nor_back_shows_the_value_again(page_of):
    from playwright.sync_api import expect

    page = page_of("root", f"{TOKENS}add/")
    page.get_by_label("Name").fill("shown-once")
    page.get_by_role("button", name="Create token").click()
    expect(page.get_by_text(VALUE)).to_be_visible()

    page.get_by_role("link", name="Done").click()
    page.wait_for_url(f"**{TOKENS}")  # Chromium cannot leave a page that it is still opening.
    page.go_back()
    assert not VALUE.search(page.content())
    page.reload()
    page.goto(TOKENS)
    expect(page.get_by_text("shown-once")).to_have_count(1)
