import csv
import io

import pytest

from agentserve.testing import say
from tests.console.admin.staff import log_in_as, words
from tests.end_users.limits.conftest import costing

SPEND = "/admin/spend/"
MARCH = {"first": "2020-03-01", "last": "2020-03-31"}
ROWS = """
from sessions.models import Spend
for n, (at, agent, sender, model, usd) in enumerate([
    ("02-29 23:59:59", "shop", "person:early", "chat:big", 100),
    ("03-01 00:00:00", "shop", "person:<b>ann</b>", "chat:big", 4),
    ("03-02 12:00:00", "shop", "person:<b>ann</b>", "chat:big", 2),
    ("03-03 12:00:00", "desk", "=1+1", "chat:small", None),
    ("03-31 23:59:59", "desk", "", "chat:big", 1),
    ("04-01 00:00:00", "shop", "person:late", "chat:big", 100),
]):
    Spend.objects.create(
        id=f"old{n}", at=f"2020-{at}Z", agent=agent, top_agent=agent, sender=sender, model=model,
        usd=usd, input_tokens=10, output_tokens=5,
    )
"""


@pytest.fixture(scope="module", autouse=True)
def march(limited_site):
    limited_site.run_python(ROWS)


def test_a_period_is_summed_by_agent_model_and_user(viewer):
    response = viewer.get(SPEND, params=MARCH)
    page = words(response)
    assert "shop 2 30 $6.00 desk 2 30 ≥ $1.00" in page
    assert "chat:big 3 45 $7.00 chat:small 1 15 unknown" in page
    assert "shop 2 $6.00 Erased or unknown desk 1 $1.00 =1+1 desk 1 unknown" in page
    assert "person:&lt;b&gt;ann" in response.text


def test_the_csv_has_a_row_for_each_agent_user_and_model_and_no_formula(viewer):
    text = viewer.get(SPEND, params=MARCH | {"format": "csv"}).content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert len(rows) == 3
    assert {(r["user"], r["model"], float(r["known_usd"]), r["unpriced_calls"]) for r in rows} == {
        ("", "chat:big", 1, "0"),
        ("'=1+1", "chat:small", 0, "1"),
        ("person:<b>ann</b>", "chat:big", 6, "0"),
    }


def test_the_csv_has_no_noise_from_adding_costs(limited_site, viewer):
    limited_site.run_python(
        "from sessions.models import Spend\n"
        "for usd in 0.1, 0.2: Spend.objects.create(id=f'd{usd}', at='2021-01-01 12:00Z', usd=usd)"
    )
    day = {"first": "2021-01-01", "last": "2021-01-01", "format": "csv"}
    assert ',"0.3",' in viewer.get(SPEND, params=day).text


def test_a_bad_period_is_explained_and_the_page_needs_a_permission(limited_site, viewer):
    for last, why in [("soon", "To: Enter a valid date"), ("2020-01-01", "ends before it begins")]:
        response = viewer.get(SPEND, params=MARCH | {"last": last})
        assert response.status_code == 400 and why in words(response)
    assert "$207.00" in viewer.read(SPEND, first="0001-01-01", last="2020-12-31")
    assert viewer.get(SPEND, params={"last": "9999-12-31"}).status_code == 200
    assert log_in_as(limited_site, "nobody").get(SPEND + "?format=csv").status_code == 403


def test_the_admin_warns_from_80_percent_of_a_monthly_budget(limited_site, model, viewer):
    def spend(usd):
        model.add(say("Here.", usage=costing(usd)))
        limited_site.agent("warned").start("Hello").settle()
        return viewer.read(SPEND), viewer.read("/admin/")

    assert not any("warned has used" in page for page in spend(0.79))
    warning = "warned has used 80% of its monthly budget: $0.8000 of $1.00."
    assert all(warning in page for page in spend(0.01))
    assert all("$1.10 of $1.00. It refuses messages" in page for page in spend(0.3))


@pytest.mark.browser
def test_a_period_is_chosen_and_exported_in_a_browser(limited_site, viewer, new_page):
    viewer.share_login(page := new_page(base_url=limited_site.url))
    page.goto("/admin/")
    page.get_by_role("link", name="Spend").click()
    page.get_by_label("From", exact=True).fill(MARCH["first"])
    page.get_by_label("To", exact=True).fill(MARCH["last"])
    page.get_by_role("button", name="Show").click()
    page.get_by_role("region", name="By user").get_by_text("person:<b>ann</b>").wait_for()
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    assert download.value.suggested_filename == "spend-2020-03-01-to-2020-03-31.csv"
