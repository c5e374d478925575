"""Follows the no-code tutorial in a browser, by the labels that it has in bold."""

import re

import pytest
from playwright.sync_api import expect

from agentserve.testing import call, say
from tests.console.admin.staff import PASSWORD
from tests.console.hosting.test_browser import BUILD, expect_live
from tests.console.hosting.test_editor import DraftChat
from tests.console.widget.conftest import Widget
from tests.docs.reader import KEY, Reader

pytestmark = [pytest.mark.browser, pytest.mark.timeout(400)]

# The word before a label says what to do with it.
STEP = re.compile(r"(\w+)\s+\*\*(.+?)\*\*(?:,\s+type\s+`(.+?)`)?")


class Browser:
    def __init__(self, page, reader):
        self.page, self.reader = page, reader
        self.steps = STEP.findall(reader.filled(reader.path.read_text("utf-8")))

    def follow(self, last):
        """Take the page's steps in order, through the one whose label is `last`."""
        label = None
        while label != last:
            verb, label, text = self.steps.pop(0)
            self.take(verb.lower(), label, text)

    def take(self, verb, label, text):
        page = self.page
        field = page.get_by_label(label).filter(visible=True).first
        match verb:
            case "press" | "open":
                place = DraftChat(page).frame if label == "Save as eval" else page
                # In the sidebar, the name of a link starts with that of its icon.
                name = re.compile(rf"^([a-z_]+ )?{re.escape(label)}$")
                link, button = (place.get_by_role(role, name=name) for role in ("link", "button"))
                link.or_(button).last.click()
            case "expand":
                section = page.locator("details", has=page.locator("summary", has_text=label))
                if section.get_attribute("open") is None:
                    section.locator("summary").click()
            case "in":
                field.fill(text or self.reader.next_text())
            case "into":
                field.fill(KEY)
            case "tick":
                field.check()
            case _:
                expect(field).to_be_checked()


def searches_and_says(query, answer):
    return call("search_knowledge", query=query), say(answer)


def test_the_tutorial_ends_with_a_cited_answer_on_the_readers_own_page(
    tmp_path, databases, model, new_page, console
):
    console.expect("favicon.ico")
    with Reader("no-code", tmp_path, {"OPENAI_BASE_URL": model.env["OPENAI_BASE_URL"]}) as reader:
        _, site = reader.move_port("3000"), reader.move_port("8000")
        reader.follow("mkdir")
        databases.copy_sqlite(tmp_path / "server/.agentserve")
        link = reader.follow("agentserve serve")
        page, visitor = reader.enter_context(new_page()), reader.enter_context(new_page())
        admin = Browser(page, reader)

        page.goto(link)
        page.get_by_label("Username").fill("owner")
        for field in page.locator("[type=password]").all():
            field.fill(PASSWORD)
        admin.follow("Built-in tools")
        for box in page.locator("[name=tools]").all():
            box.uncheck()
        admin.follow("Knowledge")
        page.get_by_label("Documents", exact=True).set_input_files(reader.save())
        admin.follow("Upload")
        expect(page.locator("#documents")).to_contain_text("1 document, 1 passage", **BUILD)

        draft, answer = DraftChat(page), searches_and_says("return days", "You have 45 days [1].")
        model.add(*answer)
        draft.send(reader.next_text())
        expect(draft.frame.get_by_role("list", name="Sources")).to_contain_text(
            "returns.md", **BUILD
        )
        assert "assistant of Sample Shop" in str(model.requests[0].body)

        model.add(*answer)  # For the eval.
        admin.follow("Publish")
        expect_live(page, 1)
        admin.follow("Use it")
        snippet = page.locator("#visitor_widget").inner_text().strip()
        assert snippet in reader.save().read_text("utf-8")
        reader.follow("python3 -m http.server")

        visitor.goto(site)
        chat, question = Widget(visitor, None), reader.next_text().strip()
        chat.button("Open chat").click()
        model.add(*searches_and_says("pay for a return", "Returns are free [1]."))
        chat.say(question)
        chat.log.get_by_text("[1] Returns").click(**BUILD)
        expect(chat.log.get_by_text("the label that came in the parcel")).to_be_visible()

        admin.follow("Sessions")
        expect(page.get_by_role("link", name=question)).to_be_visible()
        assert (admin.steps, reader.unread) == ([], [])
