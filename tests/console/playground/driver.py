"""Uses the playground by its labels, as a person does."""

from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect


class Playground:
    def __init__(self, page, site, prefix="/shop"):
        self.page, self.url = site.admit(page), f"{site.url}{prefix}/playground"
        self.box = page.get_by_role("textbox", name="Message", exact=True)
        self.replies = page.get_by_role("article", name="Reply").locator(".markdown")
        self.messages = page.locator(".bubble")
        self.sessions = page.get_by_role("navigation", name="Session list").get_by_role("link")
        self.inspector = page.get_by_role("complementary", name="Inspector")

    def open(self, chat=None, **query):
        query |= {"sessionId": chat.id} if chat else {}
        self.page.goto(self.url + "?" + "&".join(f"{k}={v}" for k, v in query.items()))
        return self

    def send(self, text):
        self.box.fill(text)
        # Until the page's modules have run, Enter only breaks the line.
        self.page.wait_for_load_state("domcontentloaded")
        self.box.press("Enter")
        expect(self.box).to_have_value("")

    def attach(self, *files):
        self.page.wait_for_load_state("domcontentloaded")
        with self.page.expect_file_chooser() as chooser:
            self.button("Attach files").click()
        chooser.value.set_files(list(files))

    def start(self, text):
        """Send a first message, and return the new session's id."""
        self.send(text)
        self.page.wait_for_url("**sessionId=*")
        return self.session_id

    @property
    def session_id(self):
        return parse_qs(urlsplit(self.page.url).query)["sessionId"][0]

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def card(self, name):
        return self.page.get_by_role("article", name=name)

    def text(self, text):
        return self.page.get_by_role("main").get_by_text(text)

    def use_token(self, token):
        self.page.get_by_label("Token").fill(token)
        self.button("Use token").click()
