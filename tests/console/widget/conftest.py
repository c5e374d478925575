import uuid
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.console.widget.customer_site import CustomerSite


@pytest.fixture(scope="package")
def store(make_site):
    """The customer's site, with its `server`. A test that kills that starts it again."""
    with CustomerSite() as site:
        site.server = make_site(Path(__file__).parent / "agents", {"SITE_ORIGIN": site.url})
        site.backend = site.server.agent("store", site.server.create_token("site", "chat", "users"))
        yield site
        site.server.close()
        site.shutdown()


class Widget:
    def __init__(self, page, store):
        self.page, self.store = page, store
        self.box = page.get_by_role("textbox", name="Message")
        self.log = page.get_by_role("log")
        self.said = page.locator(".said p")
        self.replies = page.locator(".reply > .markdown")

    def sign_in(self):
        self.user = uuid.uuid4().hex
        self.page.context.add_cookies([{"name": "user", "value": self.user, "url": self.store.url}])
        return self

    def visit(self, attributes='token-url="/chat-token" open greeting=""'):
        self.page.goto(f"{self.store.url}/?{quote(attributes)}")
        return self

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def say(self, text):
        self.box.fill(text)
        self.button("Send").click()

    def sessions(self):
        listed = self.store.backend.get("/sessions", headers={"X-Agent-User": self.user})
        return listed.json()["sessions"]


@pytest.fixture
def new_widget(new_page, store):
    return lambda **options: Widget(new_page(**options), store)
