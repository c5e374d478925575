"""Files in the playground and in the admin's transcript."""

import io
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from agentserve.testing import call, say
from tests.console.admin.staff import ADD_USERS, SESSIONS, log_in_as
from tests.documents.samples import picture
from tests.servers import data, ok

pytestmark = pytest.mark.browser

CHART = '''
import io

from agentserve import File, tool
from PIL import Image


@tool(effect="read")
def chart() -> list[File]:
    """Draw the sales."""
    Image.new("RGB", (64, 32), "teal").save(picture := io.BytesIO(), "PNG")
    page = b"<script>alert(1)</script>Sales"
    return [File(picture.getvalue(), name="chart.png"), File(page, name="<b>sales.html")]
'''
# Playwright can fill neither the clipboard nor a drag with a file, so the page is sent the event.
HAND_OVER = """(box, [type, name, bytes, texts]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], name, { type: "image/png" }));
  for (const text of texts) data.setData(text, "A cell");
  const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
  box.dispatchEvent(new (type === "paste" ? ClipboardEvent : DragEvent)(type, options));
}"""


@pytest.fixture(scope="module")
def site(make_site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("agents") / "shop"
    (folder / "agent/tools").mkdir(parents=True)
    (folder / "agent/instructions.md").write_text("You run a shop.")
    (folder / "agent/agent.toml").write_text('tools = ["ask"]')
    (folder / "agent/tools/chart.py").write_text(CHART)
    site = make_site(folder, max_attachments=4, max_attachment_bytes=2**20)
    site.run_python(ADD_USERS)
    yield site
    site.close()


def png(width):
    return picture(size=(width, 20))


def file(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def expect_picture(page, name, width):
    shown = page.get_by_role("img", name=f"Picture {name}")
    shown.scroll_into_view_if_needed()
    expect(shown).to_have_js_property("naturalWidth", width)


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("list", name="Files").get_by_role("link", name=name).click()
    return Path(download.value.path()).read_bytes()


def test_files_are_picked_pasted_and_dropped_and_each_refusal_is_said(playground, page, model):
    model.add(say("Seen."))
    too_large = [file(name, bytes(2**20 + 1)) for name in ("huge.bin", "vast.bin")]
    playground.open().attach(*too_large, file("bill.txt", b"A lamp, 1299"))
    expect(page.locator("#composer-error")).to_have_text(
        "huge.bin was not attached: the limit for a file is 1 MB. "
        "vast.bin was not attached: the limit for a file is 1 MB."
    )
    for event, name, width, texts in [
        ("paste", "cells.png", 10, ["text/plain", "text/html"]),
        ("paste", "image.png", 30, []),
        ("paste", "image.png", 40, ["text/html"]),
        ("drop", "photo.png", 50, []),
        ("drop", "fifth.png", 60, []),
    ]:
        playground.box.evaluate(HAND_OVER, [event, name, list(png(width)), texts])
    expect(playground.text("fifth.png was not attached: a message takes up to 4")).to_be_visible()
    playground.button("Remove photo.png").click()
    playground.attach(file("torn.pdf", b"%PDF-1.7 and no more"))
    playground.button("Send").click()

    expect(playground.replies).to_have_text(["Seen."])
    expect(page.get_by_role("note")).to_contain_text("torn.pdf is damaged")
    expect_picture(page, "image.png", 30)
    expect_picture(page, "image-2.png", 40)
    assert downloaded(page, "bill.txt") == b"A lamp, 1299"
    assert "A lamp, 1299" in model.requests[0].messages[-1]["text"]


def test_a_message_keeps_its_file_through_a_lost_answer_and_into_a_fork(
    playground, page, site, model, console
):
    model.add(say("Hello."), say("Seen."), say("Seen again."))
    console.expect("ERR_FAILED")
    playground.open().start("Hi")
    expect(playground.replies).to_have_text(["Hello."])
    first, lost = playground.session_id, []

    def lose_answer(route):
        if route.request.method != "POST" or lost:
            return route.fallback()
        lost.append(route)
        headers, body = route.request.all_headers(), route.request.post_data_buffer
        assert b"A lamp" in body
        ok(site.bare_agent().post(f"/session/{first}", content=body, headers=headers))
        return route.abort()

    page.route(f"**/v1/session/{first}", lose_answer)
    playground.attach(file("bill.txt", b"A lamp"))
    playground.box.fill("Read it")
    playground.box.press("Enter")
    expect(playground.text("it is safe to send again")).to_be_visible()
    playground.send("Read it")
    expect(playground.replies).to_have_text(["Hello.", "Seen."])

    playground.button("Edit in a fork").last.click()
    expect(playground.button("Remove bill.txt")).to_be_visible()
    playground.send("Read it again")
    expect(playground.replies).to_have_text(["Hello.", "Seen again."])
    assert "A lamp" in model.requests[2].messages[-1]["text"]
    events = ok(site.agent().get(f"/session/{first}/events?format=json"))["events"]
    assert len(data(events, "message.received")) == 2


def test_a_tool_that_is_run_alone_shows_its_files(playground, page):
    playground.open().send("/chart ")
    expect_picture(page, "chart.png", 64)
    assert downloaded(page, "<b>sales.html").endswith(b"Sales")


def test_an_answer_to_a_question_takes_a_file(playground, page, model):
    model.add(call("ask", question="A photo, please?"), say("Thanks."))
    playground.open().start("It is broken")
    expect(playground.card("Question")).to_be_visible()
    playground.attach(file("photo.png", png(30)))
    playground.send("Here")
    expect(playground.replies).to_have_text(["Thanks."])
    expect_picture(page, "photo.png", 30)
    assert [sent.media_type for sent in model.requests[1].files] == ["image/png"]


def test_a_tools_files_show_in_the_playground_and_in_the_admin(playground, page, site, model):
    model.add(call("chart"), say("Here."))
    playground.open().attach(file("photo.png", png(30)))
    session = playground.start("Chart it")
    expect(playground.replies).to_have_text(["Here."])

    viewer = log_in_as(site, "viewer")
    for address in (None, f"{site.url}{SESSIONS}{session}/change/"):
        if address:
            page.context.clear_cookies()
            viewer.share_login(page)
            page.goto(address)
        expect_picture(page, "photo.png", 30)
        expect_picture(page, "chart.png", 64)
        assert downloaded(page, "<b>sales.html").endswith(b"Sales")

    link = page.get_by_role("link", name="photo.png").get_attribute("href")
    assert log_in_as(site, "nobody").get(link).status_code == 403
    case = zipfile.ZipFile(io.BytesIO(viewer.submit(f"{SESSIONS}{session}/eval/").content))
    source, fixture = case.namelist()
    assert fixture in case.read(source).decode() and case.read(fixture) == png(30)
