from functools import partial

import pytest
from playwright.sync_api import expect

from tests.evals.runs.agents import made
from tests.servers import ok

pytestmark = pytest.mark.browser


def test_a_session_is_saved_as_an_eval_run_and_compared(
    operator, tool_calling_model, page, request
):
    saved = operator.folder / "desk/evals/saved/greet.py"
    request.addfinalizer(saved.unlink)
    operator.site.admit(page).goto(f"{operator.site.url}/desk/playground")
    page.get_by_role("textbox", name="Message").fill("greet")
    page.keyboard.press("Enter")
    expect(page.locator("#entries")).to_contain_text("hello")
    operator.desk.get(f"/session/{page.url.partition('sessionId=')[2]}/stream?until=idle")

    page.get_by_role("button", name="Save as eval").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("button", name="Save", exact=True).click()
    expect(dialog).to_contain_text("Saved as evals/saved/greet.py.")
    dialog.get_by_role("button", name="Run it").click()
    heading = page.locator("#eval-view h2")
    expect(heading).to_contain_text("passed", timeout=60_000)
    expect(page.locator("#totals")).to_contain_text("1 of 1")

    saved.write_text(saved.read_text() + '    turn.called_tool("refund")\n')
    page.get_by_role("link", name="All runs").click()
    page.get_by_label("Select cases").select_option(label="Tag saved")
    page.get_by_label("Name of the run").fill("stricter")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(heading).to_have_text("stricter failed", timeout=60_000)
    expect(page.locator(".missed")).to_contain_text("refund")

    page.get_by_role("link", name="All runs").click()
    page.get_by_role("button", name="Compare A with B").click()
    expect(heading).to_have_text("Regression in saved/greet.")
    rates = "window.Chart?.getChart(document.querySelector('canvas'))?.data.datasets"
    page.wait_for_load_state()
    assert page.evaluate(f"{rates}.map((each) => each.data)") == [[1], [0]]


def test_every_bar_of_a_comparison_has_its_case_under_it(operator, page, request):
    cases = {f"refunds/after-the-period/{number}": "+" for number in range(10)}
    for _ in range(2):
        result = made(cases).model_dump(mode="json")
        run = ok(operator.desk.post("/evals/results", json={"result": result}))
        request.addfinalizer(partial(operator.desk.delete, f"/evals/runs/{run['id']}"))
    operator.site.admit(page).goto(f"{operator.site.url}/desk/playground?view=evals")
    page.get_by_role("button", name="Compare A with B").click()
    expect(page.locator("#eval-view h2")).to_contain_text("No regression")
    page.wait_for_load_state()
    ticks = "Chart.getChart(document.querySelector('canvas')).scales.x.ticks"
    assert page.evaluate(f"{ticks}.map((each) => each.label)") == [
        f"…-the-period/{number}" for number in range(10)
    ]
