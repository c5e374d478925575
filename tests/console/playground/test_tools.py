"""Trying tools and mending an agent, on a server with `--mode single` that reloads on save."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from agentserve.testing import say
from tests.console.playground.driver import Playground

pytestmark = pytest.mark.browser

BOOK = '''
from typing import Literal

from agentserve import tool


@tool(effect="read")
def book(
    guest: str,
    nights: int = 1,
    room: Literal["single", "double"] | None = None,
    breakfast: bool = False,
    wishes: list[str] = [],
) -> list:
    """Book a room."""
    return [guest, nights, room, breakfast, wishes]
'''


@pytest.fixture(scope="module")
def hotel_site(make_site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("agents") / "hotel"
    (folder / "agent/tools").mkdir(parents=True)
    (folder / "agent/instructions.md").write_text("You run a hotel.")
    (folder / "agent/tools/book.py").write_text(BOOK)
    site = make_site(folder, mode="single", reload=True)
    yield site
    site.close()


def result_of(playground):
    return json.loads(playground.card("Result").last.locator("pre").inner_text())


def test_a_tool_is_tried_from_its_form_as_json_and_by_the_copied_curl(new_page, hotel_site):
    page = new_page(permissions=["clipboard-read", "clipboard-write"])
    playground = Playground(page, hotel_site, prefix="")
    page.goto(hotel_site.url)
    page.get_by_role("link", name="Tools").click()
    wanted = ["O'Hara $(date)", 2**63 + 1, "double", True, ["quiet"]]
    page.get_by_label("guest").fill(wanted[0])
    page.get_by_label("nights").fill("two")
    playground.button("Run").click()
    expect(page.get_by_role("alert")).to_have_text("nights: It must be a number.")
    page.get_by_label("nights").fill(str(wanted[1]))
    page.get_by_label("room").select_option("double")
    page.get_by_label("breakfast").select_option("true")
    page.get_by_label("wishes").fill('["quiet"]')

    playground.button("Run").click()
    assert result_of(playground) == wanted

    page.reload()
    playground.button("Copy as curl").click()
    expect(page.locator("#announcer")).to_have_text("Copied")
    command = page.evaluate("navigator.clipboard.readText()")
    printed = subprocess.check_output(command, shell=True, env={"no_proxy": "*"})
    assert json.loads(printed)["result"] == wanted

    page.get_by_role("switch", name="JSON").check()
    as_json = page.get_by_label("Input as JSON")
    assert list(json.loads(as_json.input_value()).values()) == wanted
    as_json.fill('{"guest": "Ann", "pets": 1}')
    page.get_by_role("switch", name="JSON").click()
    expect(page.get_by_role("alert")).to_contain_text("pets: The form cannot hold")
    as_json.fill('{"guest": "Ann"}')
    page.get_by_role("switch", name="JSON").uncheck()
    playground.button("Run").click()
    assert result_of(playground) == ["Ann", 1, None, False, []]


def test_a_slash_command_runs_a_tool_with_no_model(page, hotel_site, model, console):
    console.expect("status of 400")
    playground = Playground(page, hotel_site, prefix="").open()
    playground.box.fill("/bo")
    expect(page.get_by_role("option", name="/book")).to_be_visible()
    playground.box.press("Tab")
    expect(playground.box).to_have_value("/book ")

    for command, result in {
        "/book Ann Lee": ["Ann Lee", 1],
        '/book guest="Ann Lee" nights=2': ["Ann Lee", 2],
        "/book guest=12": ["12", 1],
        '/book {"guest": "Bo", "nights": 3}': ["Bo", 3],
    }.items():
        playground.send(command)
        assert result_of(playground)[:2] == result
    for command, cause in {
        "/cancel now": "no tool named cancel",
        "/book nights=2": "guest",
    }.items():
        playground.box.fill(command)
        playground.box.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(cause)
        expect(playground.box).to_have_value(command)

    model.add(say("Welcome."))
    playground.start("Hello")
    expect(playground.replies).to_have_text(["Welcome."])
    playground.send("/book Cy")
    expect(playground.card("Tool call book")).to_contain_text("Completed")


def test_a_load_error_appears_with_its_line_and_goes_when_mended(page, hotel_site):
    playground = Playground(page, hotel_site, prefix="").open(view="agent")
    expect(playground.text("You run a hotel.")).to_be_visible()
    tool = hotel_site.path / "agent/tools/book.py"

    tool.write_text("import os\ndef book(:\n")
    expect(page.get_by_role("alert")).to_contain_text("agent/tools/book.py:2")
    tool.write_text(BOOK.replace("Book a room.", "Reserve a room."))

    expect(playground.text("Reserve a room.")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
