"""The template shop-support on SmolLM3, in a browser, with the questions of its README."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

import agentserve
from scripts.sample_shop import sample_shop
from tests.console.widget.conftest import Widget
from tests.test_real_model import KEYLESS

pytestmark = [pytest.mark.real_model, pytest.mark.browser, pytest.mark.timeout(900)]

ALWAYS_THE_SAME = 'agent = Agent(\n    model={"id": "local:", "params": {"temperature": 0}},'


def test_the_shop_answers_an_order_question_and_a_policy_question(page, tmp_path, databases):
    chat = Widget(page, None)

    def ask(question, turns):
        chat.say(question)
        expect(chat.button("Helpful")).to_have_count(turns, timeout=600_000)
        return chat.replies.last.inner_text()

    with sample_shop(tmp_path / "support") as shop:
        about_order, about_policy = re.findall(
            r'^- "(.+?)"', (shop.folder / "README.md").read_text(), re.MULTILINE
        )
        settings = shop.folder / "agent/agent.py"
        settings.write_text(settings.read_text().replace("agent = Agent(", ALWAYS_THE_SAME))
        databases.copy_sqlite(shop.folder / ".agentserve")
        with (
            agentserve.serve(shop.folder, env=KEYLESS, dev=True) as server,
            shop.serving(server.url),
            closing(page),  # Before the server, whose end it would report as an error.
        ):
            shop.open_chat(page, "customer1")

            assert "TRK-5821" in ask(about_order, turns=1)
            assert "45" in ask(about_policy, turns=2)

            chat.log.locator("summary", has_text="Returns").click()
            expect(page.locator("details[open]")).to_contain_text("within 45 days of delivery")
