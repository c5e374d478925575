import zipfile

import pytest
from playwright.sync_api import expect

from agentserve.testing import fail, say
from tests.console.playground.driver import Playground
from tests.deployments.operator import Repository, tool
from tests.providers.contract.stand_in import StandIn
from tests.providers.contract.vendors import KEY, VENDORS
from tests.servers import ok

BUILD = {"timeout": 90_000}

# A test makes two builds, and the first test also starts the server.
pytestmark = [pytest.mark.browser, pytest.mark.timeout(300)]


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("main").get_by_role("link", name=name, exact=True).first.click()


def unfold(page, section):
    page.locator("summary", has_text=section).click()


def publish(page):
    """From the editor's first tab."""
    press(page, "Review and publish")
    press(page, "Publish")


def expect_live(page, number):
    expect(page.locator("#generation")).to_have_text(str(number), **BUILD)
    expect(page.locator("#status")).to_have_text("live")
    expect(page.locator("#state[hx-get]")).to_have_count(0)


def test_an_operator_creates_an_agent_chats_edits_it_sees_the_diff_and_rolls_back(
    hosting_site, page, model
):
    def instructions_of_a_chat():
        model.add(say("At your service."))
        follow(page, "Open playground")
        playground = Playground(page, hosting_site, "/greeter")
        playground.start("Hello")
        expect(playground.replies).to_have_text(["At your service."])
        page.goto("/admin/agents/greeter/")
        return str(model.requests[-1].body)

    page.goto("/admin/agents/")
    follow(page, "New agent")
    page.get_by_label("Slug").fill("greeter")
    page.get_by_label("Instructions").fill("Answer in <b>English</b>.\nBe brief.")
    unfold(page, "Built-in tools")
    page.get_by_label("edit needs approval").check()
    unfold(page, "Schedules")
    press(page, "Add a schedule")
    page.get_by_label("Schedule name").fill("leap")
    page.get_by_label("When, as cron").fill("0 9 29 2 *")
    page.get_by_label("Time zone").fill("asia/tokyo")
    page.get_by_label("Prompt").fill("Greet the leap day.")
    press(page, "Create draft")
    publish(page)
    token = page.locator("#token").inner_text()
    expect_live(page, 1)
    expect(page.get_by_role("region", name="Build log")).to_contain_text("Built")
    assert ok(hosting_site.agent("greeter", token).get("/info"))
    page.reload()
    assert page.url == f"{hosting_site.url}/admin/agents/greeter/" and token not in page.content()
    assert "English" in instructions_of_a_chat()

    follow(page, "Edit")
    expect(page.get_by_label("edit needs approval")).to_be_checked()
    expect(page.get_by_label("Time zone")).to_have_value("Asia/Tokyo")
    page.get_by_label("Instructions").fill("Answer in <b>French</b>.\nBe brief.")
    publish(page)
    expect_live(page, 2)
    assert "French" in instructions_of_a_chat()

    follow(page, "Changes")
    expect(page.locator("del")).to_have_text(["Answer in <b>English</b>."])
    expect(page.locator("ins")).to_have_text(["Answer in <b>French</b>."])
    expect(page.locator("ins b")).to_have_text("French")

    follow(page, "Overview")
    press(page, "Roll back")
    expect_live(page, 1)
    assert "English" in instructions_of_a_chat()
    with page.expect_download() as download:
        follow(page, "Export as folder")
    with zipfile.ZipFile(download.value.path()) as folder:
        assert b"English" in folder.read("greeter/agent/instructions.md")
        assert b"cron: 0 9 29 2 *" in folder.read("greeter/agent/schedules/leap.md")
    follow(page, "Edit")
    expect(page.get_by_label("Instructions")).to_have_value("Answer in <b>English</b>.\nBe brief.")
    assert "-02-29 09:00 JST" in hosting_site.deployer.read("/admin/schedules/schedule/", q="leap")


def test_a_git_agent_fails_for_a_missing_secret_goes_live_with_it_and_its_log_follows(
    hosting_site, page, tmp_path
):
    files = {"agent/instructions.md": "Bill.", "agent/agent.toml": 'secrets = ["BILLING_KEY"]'}
    logging = tool("shout", """ctx.log.warning("<i>%s</i>", ctx.secrets["BILLING_KEY"])""")
    commit = Repository(tmp_path).commit(files | logging)
    page.goto("/admin/agents/-/new/git/")
    page.get_by_label("Slug").fill("billing")
    page.get_by_label("Repository URL").fill(str(tmp_path))
    press(page, "Deploy")
    token = page.locator("#token").inner_text()
    expect(page.get_by_role("alert")).to_contain_text("have no value: BILLING_KEY", **BUILD)

    follow(page, "Set secrets")
    expect(page.get_by_role("list", name="Secrets")).to_contain_text("BILLING_KEY missing")
    press(page, "Set")
    page.keyboard.type("a-long-enough-value")
    press(page, "Save secret")
    expect(page.get_by_role("list", name="Secrets")).to_contain_text("Set by user:deployer")
    follow(page, "Overview")
    press(page, "Redeploy")
    expect_live(page, 2)
    expect(page.get_by_role("list", name="History")).to_contain_text(commit[:10])

    follow(page, "Logs")
    expect(page.get_by_role("log")).to_be_visible()
    ok(hosting_site.agent("billing", token).get("/info"))
    caller = hosting_site.create_token("caller", "tools")
    ok(hosting_site.agent("billing", caller).call("shout"))
    expect(page.get_by_role("log")).to_contain_text("<i>[secret BILLING_KEY]</i>")


def test_the_test_button_says_whether_a_model_answers(page, model):
    model.add(say("OK"), fail(400, "No <such> model"))
    page.goto("/admin/providers/")
    page.get_by_label("Model to test").fill("chat:scripted")
    for verdict in ("chat:scripted answered.", "No <such> model"):
        press(page, "Test")
        expect(page.locator("#verdict")).to_contain_text(verdict)


def test_a_cloud_is_set_up_listed_priced_and_tested_on_one_page(page):
    with StandIn() as server:
        aws = server.become(VENDORS["bedrock"])
        model = aws.vendor.model
        profiles = {"inferenceProfileSummaries": [{"inferenceProfileId": aws.vendor.name}]}
        models = {"modelSummaries": [{"modelId": "<b>new"}]}
        aws.pages = {
            "/foundation-models?byOutputModality=TEXT&byInferenceType=ON_DEMAND": models,
            "/inference-profiles?maxResults=1000": profiles,
        }
        page.goto("/admin/providers/")
        page.locator("summary", has_text="Amazon Bedrock").click()
        fields = page.get_by_role("group", name="Amazon Bedrock", exact=True)
        for label, value in {"API key": KEY, "Base URL": aws.url, "Region": "eu-west-1"}.items():
            fields.get_by_label(label).fill(value)
        press(page, "Save")
        expect(page.locator("summary", has_text="Amazon Bedrock")).to_contain_text("Set here")

        page.get_by_label("Model to price").fill(model)
        page.get_by_label("Input", exact=True).fill("1.25")
        page.get_by_label("Output", exact=True).fill("7")
        press(page, "Set price")
        expect(page.get_by_role("region", name="Given prices")).to_contain_text("1.25")
        page.get_by_label("Provider to list").select_option("bedrock")
        press(page, "List models")
        rows = page.get_by_role("region", name="Listed models").locator("tbody tr")
        expect(rows).to_contain_text(["bedrock:<b>new", "1.25"], timeout=30_000)
        expect(rows.first).to_contain_text("No known price")

        aws.add(say("OK"))
        page.get_by_label("Model to test").fill(model)
        press(page, "Test")
        expect(page.locator("#verdict")).to_contain_text(f"{model} answered.")
        press(page, f"Remove the price of {model}")
        expect(page.get_by_role("region", name="Given prices")).to_have_count(0)
        server.shutdown()


def test_agents_from_disk_are_listed_with_their_problems_and_cannot_be_changed(hosting_site):
    listed = hosting_site.deployer.read("/admin/agents/")
    assert (
        f"shop live Mounted from disk, read-only · chat:scripted {hosting_site.url}/shop" in listed
    )
    assert "cracked does not load" in listed
    assert "agent.py" in hosting_site.deployer.read("/admin/agents/cracked/")
    assert "Redeploy" not in hosting_site.deployer.read("/admin/agents/shop/")
    assert hosting_site.deployer.submit("/admin/agents/shop/stop/").status_code == 404
    taken = hosting_site.deployer.submit(
        "/admin/agents/-/new/form/", slug="shop", instructions="Keep me"
    )
    assert taken.status_code == 409
    assert "shop is mounted from" in taken.text and "Keep me" in taken.text
