"""A real vision model looks at pictures sent from the playground. It is downloaded once."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.playground.driver import Playground
from tests.documents.samples import picture

pytestmark = [pytest.mark.real_model, pytest.mark.browser, pytest.mark.timeout(900)]

AGENT = """
from agentserve import Agent, Model

params = {"temperature": 0, "max_tokens": 60}
agent = Agent(model=Model("local:HuggingFaceTB/SmolVLM-256M-Instruct", params=params), tools=[])
"""


def upload(colour):
    """A wide picture makes the fewest tiles for the model. Only its pixels tell its colour."""
    return {"name": "picture.png", "mimeType": "image/png", "buffer": picture(colour, (480, 240))}


def test_a_local_model_names_the_colour_of_each_picture(own_site, page, tmp_path):
    (tmp_path / "eye/agent").mkdir(parents=True)
    (tmp_path / "eye/agent/instructions.md").write_text("Answer briefly.")
    (tmp_path / "eye/agent/agent.py").write_text(AGENT)
    playground = Playground(page, own_site(tmp_path / "eye"), "/eye")

    for colour in ("red", "blue"):
        playground.open().attach(upload(colour))
        playground.start("What colour is this picture?")
        page.locator(".entry.outcome").wait_for(state="attached", timeout=800_000)
        expect(playground.replies).to_have_count(1)
        named = re.findall(
            r"\b(?:red|blue|green|yellow)\b", playground.replies.inner_text().lower()
        )
        assert set(named) == {colour}, playground.replies.inner_text()
