"""Make the README's picture of the playground: `python -m scripts.screenshots`.

The server, the tools and the browser are real. The model is scripted, so the picture can be redone.
"""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from agentserve import serve
from agentserve.testing import ScriptedModel, call, calls, say

ROOT = Path(__file__).parent.parent
PICTURE = ROOT / "docs/images/playground.png"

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


def converse(page: Page, url: str, message: str, until: str) -> None:
    page.goto(f"{url}/shop/playground")
    page.get_by_role("textbox", name="Message").fill(message)
    page.keyboard.press("Enter")
    page.locator(until).first.wait_for()


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel(*EARLIER.values(), *STEPS) as model,
        sync_playwright() as playwright,
    ):
        env = model.env | {"AGENTSERVE_MODEL": "chat:scripted", "SHOP_DIR": folder}
        with serve(ROOT / "tests/agents/shop", env=env, state_root=folder) as server:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1200, "height": 740}, device_scale_factor=2)
            for message in EARLIER:
                converse(page, server.url, message, until=".turn-usage, .needs-person")
            converse(page, server.url, REQUEST, until=".needs-person")
            page.reload(wait_until="networkidle")
            page.screenshot(path=PICTURE)
    print(PICTURE.relative_to(ROOT))


if __name__ == "__main__":
    main()
