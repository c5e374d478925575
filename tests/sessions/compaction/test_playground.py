import pytest
from playwright.sync_api import expect

from agentserve.testing import say
from tests.console.playground.driver import Playground
from tests.sessions.compaction.small_window_model import note, talk_until_compacted


@pytest.mark.browser
def test_the_chat_shows_a_compaction_and_what_was_sent_around_it(reader_site, reader, page):
    reader.summaries.append(say("They sent <b>notes</b>."))
    chat, _ = talk_until_compacted(reader_site.agent("chat"))
    playground = Playground(page, reader_site, "/chat").open(chat)

    shown = page.get_by_role("region", name="Compaction")
    expect(shown).to_contain_text("Earlier messages were summarised")
    shown.get_by_text("What the model remembers").click()
    expect(shown.get_by_text("They sent <b>notes</b>.")).to_be_visible()
    shown.get_by_role("link", name="Inspect").click()
    sent = playground.inspector.locator(".prompt")
    expect(sent).to_contain_text(note(0))
    page.get_by_role("link", name="Inspect reply").last.click()
    expect(sent).to_contain_text("They sent <b>notes</b>.")
    expect(sent).not_to_contain_text("Note 0.")
    playground.open(chat, view="trace")
    expect(page.locator(".span.of-model").filter(has_text="Compaction")).to_have_count(1)
