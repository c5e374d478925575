import json

import pytest
from playwright.sync_api import expect

from tests.apis.shop_api import DOCUMENT, shop_api
from tests.console.admin.staff import log_in_as
from tests.console.hosting.test_pages import NEW

pytestmark = pytest.mark.browser


def test_a_large_api_is_uploaded_ticked_and_tried(hosting_site, new_page):
    root = log_in_as(hosting_site, "root")
    root.submit(NEW, slug="caller", instructions="Help.")
    page = new_page(base_url=hosting_site.url)
    root.share_login(page)
    paths = DOCUMENT["paths"] | {f"/things{n}": {"get": {}} for n in range(50)}
    content = json.dumps(DOCUMENT | {"paths": paths}).encode()
    with shop_api() as api:
        page.goto("/admin/agents/caller/draft/apis/")
        page.get_by_role("link", name="Add an API").click()
        page.locator("#id_name").fill("shop")
        page.get_by_label("Read it from").select_option("file")
        upload = {"name": "shop.json", "mimeType": "application/json", "buffer": content}
        page.locator("#id_file").set_input_files(upload)
        page.get_by_label("Base URL").fill(api.url)
        page.get_by_label("Allow private addresses").check()
        page.get_by_role("button", name="Read the document").click()

        expect(page.locator("#ticked")).to_have_text("0 of 54")
        page.locator('[data-tick="yes"]').click()
        page.locator("#filter").fill("replace put")
        page.locator('[data-tick=""]').click()
        page.locator("#id_auth").select_option("bearer")
        page.locator("#id_credential").fill("sk-shop-4417-secret")
        page.locator("#id_approval").select_option("named")
        page.locator("#filter").fill("refund")
        page.get_by_label("refundOrder needs approval").check()
        with page.expect_request(lambda sent: "auth=bearer" in (sent.post_data or "")) as saving:
            page.get_by_text("Save API").click()
        assert saving.value.post_data.count("&tools=") == 1
        expect(page.locator("#id_credential")).to_have_value("")
        expect(page.locator("#ticked")).to_have_text("53 of 54")
        expect(page.get_by_label("refundOrder needs approval")).to_be_checked()

        page.locator('[aria-label="Try getOrder"]').click()
        page.locator('[name="input.id"]').fill("7")
        page.get_by_role("button", name="Send request").click()
        expect(page.locator("#answer")).to_contain_text('"status": "shipped"')
        assert api.requests[0].headers["Authorization"] == "Bearer sk-shop-4417-secret"

        page.goto("/admin/agents/caller/draft/apis/shop/requests/")
        page.get_by_label("Request name").fill("findNotes")
        page.get_by_label("Path").fill("/notes")
        page.get_by_role("button", name="Add a field").click()
        page.get_by_label("Field name").fill("word")
        page.get_by_role("button", name="Save request").click()
        page.locator('[aria-label="Try findNotes"]').click()
        expect(page.locator('[name="input.word"]')).to_be_visible()
