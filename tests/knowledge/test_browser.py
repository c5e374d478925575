import pytest
from playwright.sync_api import expect

from agentserve.testing import call, say
from tests.console.hosting.test_browser import BUILD, follow, press
from tests.console.hosting.test_editor import DraftChat
from tests.knowledge.library import POLICIES
from tests.knowledge.test_drafts import create

pytestmark = [pytest.mark.browser, pytest.mark.timeout(300)]


def test_many_files_are_uploaded_searched_and_cited_in_the_drafts_chat(
    library_site, new_page, model
):
    page = new_page(base_url=library_site.url)
    library_site.deployer.share_login(page)
    page.goto(create(library_site.deployer, "browsed"))
    documents = {f"note-{number}.txt": b"A note." for number in range(100)}
    documents["shipping.pdf"] = POLICIES["help/shipping.pdf"]
    page.locator("[name=documents]").set_input_files(
        [{"name": name, "mimeType": "", "buffer": data} for name, data in documents.items()]
    )
    press(page, "Upload")
    expect(page.locator("#documents")).to_contain_text("101 documents, 102 passages", **BUILD)

    page.get_by_label("Question").fill("How long do parcels take?")
    press(page, "Search")
    expect(page.locator("#results")).to_contain_text("shipping.pdf, page 2")

    model.add(call("search_knowledge", query="parcel"), say("Three days [1]."))
    (chat := DraftChat(page)).send("When?")
    cited = chat.frame.get_by_role("list", name="Sources")
    cited.get_by_text("shipping.pdf").click(**BUILD)
    expect(cited.get_by_text("A parcel takes three days.")).to_be_visible()

    page.get_by_label("File name").fill("SHIP")
    press(page, "Filter")
    follow(page, "shipping.pdf")
    expect(page.get_by_role("list", name="Passages")).to_contain_text("Passage 2, page 2")
