"""Make the manual's pictures: `python -m scripts.screenshots [widget] [admin] [playground]`.

The servers, the tools and the browser are real. The model is scripted, so a picture can be redone.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

from agentserve import serve
from agentserve.server_handle import Server
from agentserve.testing import ScriptedModel, call, calls, say
from scripts.sample_shop import sample_shop

ROOT = Path(__file__).parent.parent
POLICIES = ROOT / "examples/shop-support/agent/knowledge"

INSTRUCTIONS = """\
You are the support assistant of Sample Shop.

Answer from the shop's policies, in one or two sentences, and cite them.

If they do not cover a question, say so and give the address help@shop.example."""
RETURNS_QUESTION = "Can I send the teapot back if I don't like it?"
RETURNS_STEPS = (
    call("search_knowledge", query="return an item"),
    say("Yes. You can return an unused item within **45 days** of delivery, for free [1]."),
)

EARLIER = {
    "What is our policy on late parcels?": say("We refund the postage after five days."),
    "Refund the duplicate charge on A-0977": call("refund", order="A-0977", cents=4500),
    "Draft a reply about the delayed kettle": say("Sorry for the wait. It ships tomorrow."),
    "Which orders are still unpaid?": say("None today."),
}
REQUEST = "The mug in order A-1042 arrived broken. Can you refund it?"
FINDING = (
    "Order **A-1042** was paid in full, and damage in transit is covered.\n\n"
    "| Order | Paid | To refund |\n|---|--:|--:|\n| A-1042 | $12.00 | $12.00 |"
)
STEPS = (
    calls(call("lookup", order="A-1042"), reasoning="I should check what was paid first."),
    calls(call("refund", order="A-1042", cents=1200), text=FINDING),
)


def start(path: Path, model: ScriptedModel, scratch: Path, model_id: str) -> Server:
    env = model.env | {"AGENTSERVE_MODEL": model_id, "SHOP_DIR": str(scratch), "DATABASE_URL": None}
    return serve(path, env=env, state_root=scratch / "state", dev=True)


def sign_in(page: Page, server: Server) -> None:
    while not (link := re.search(r"http://\S+/dev-login\?token=\S+", server.log)):
        page.wait_for_timeout(50)
    page.goto(link[0])


def widget(page: Page, model: ScriptedModel, scratch: Path, picture: Path) -> None:
    model.add(
        call("my_orders"), say("Your kettle is on its way. Its tracking number is **TRK-5821**.")
    )
    model.add(*RETURNS_STEPS)
    with (
        sample_shop(scratch / "support") as shop,
        # Its budget needs a model with a price.
        start(shop.folder, model, scratch, "openai:gpt-4o") as server,
        shop.serving(server.url),
    ):
        page.set_viewport_size({"width": 1200, "height": 790})
        shop.open_chat(page, "customer1")
        for turns, message in enumerate(("Where is my kettle?", RETURNS_QUESTION), 1):
            page.get_by_role("textbox", name="Message").fill(message)
            page.keyboard.press("Enter")
            expect(page.get_by_role("button", name="Helpful", exact=True)).to_have_count(turns)
        page.get_by_text("[1] Returns").click()
        page.get_by_role("textbox", name="Message").click()
        page.screenshot(path=picture)


def admin(page: Page, model: ScriptedModel, scratch: Path, picture: Path) -> None:
    model.add(*RETURNS_STEPS)
    (scratch / "agents").mkdir()
    with start(scratch / "agents", model, scratch, "chat:scripted") as server:
        page.set_viewport_size({"width": 1440, "height": 860})
        sign_in(page, server)
        page.goto(f"{server.url}/admin/agents/-/new/form/")
        page.get_by_label("Slug").fill("support")
        page.locator("#id_name").fill("Shop support")
        page.locator("#id_description").fill("Answers customers from the shop's policies.")
        page.get_by_label("Instructions").fill(INSTRUCTIONS)
        page.get_by_role("button", name="Create draft").click()
        page.get_by_role("link", name="Knowledge").first.click()
        page.locator("[name=documents]").set_input_files(sorted(POLICIES.iterdir()))
        page.get_by_role("button", name="Upload", exact=True).click()
        expect(page.locator("#documents")).to_contain_text("3 documents")
        page.get_by_role("link", name="Settings", exact=True).first.click()
        expect(page.get_by_label("Instructions")).to_have_value(INSTRUCTIONS)
        chat = page.frame_locator("#draft-chat")
        chat.get_by_role("textbox", name="Message", exact=True).fill(RETURNS_QUESTION)
        chat.get_by_role("button", name="Send", exact=True).click()
        chat.get_by_role("list", name="Sources").wait_for()
        expect(chat.locator("#connection")).to_be_hidden()
        page.screenshot(path=picture, animations="disabled")


def playground(page: Page, model: ScriptedModel, scratch: Path, picture: Path) -> None:
    model.add(*EARLIER.values(), *STEPS)
    with start(ROOT / "tests/agents/shop", model, scratch, "chat:scripted") as server:
        for message in (*EARLIER, REQUEST):
            page.goto(f"{server.url}/shop/playground")
            page.get_by_role("textbox", name="Message").fill(message)
            page.keyboard.press("Enter")
            page.locator(".turn-usage, .needs-person").first.wait_for()
        page.locator(".needs-person").wait_for()
        page.reload(wait_until="networkidle")
        page.screenshot(path=picture)


PICTURES = {each.__name__: each for each in (widget, admin, playground)}


def main(names: list[str]) -> None:
    if not PICTURES.keys() >= set(names):
        sys.exit(__doc__)
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name in names or PICTURES:
            page = browser.new_page(viewport={"width": 1200, "height": 740}, device_scale_factor=2)
            page.set_default_timeout(60_000)
            picture = ROOT / f"docs/images/{name}.png"
            with tempfile.TemporaryDirectory() as scratch, ScriptedModel() as model:
                PICTURES[name](page, model, Path(scratch), picture)
            page.close()
            print(picture.relative_to(ROOT))


if __name__ == "__main__":
    main(sys.argv[1:])
