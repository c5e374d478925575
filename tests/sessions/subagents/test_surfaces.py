"""Subagents in the CLI, the admin and the playground."""

import re

import pytest

from agentserve.testing import call, calls, say
from tests.cli.shell import agentserve, printed
from tests.console.admin.staff import ADD_USERS, INBOX, SESSIONS, AdminClient, words
from tests.servers import ok
from tests.sessions.scripted_agents import parked, refund, replies, settled
from tests.sessions.subagents.agents import build_team, children, task

DONE = say("Done.")


def test_run_reports_a_childs_approval_and_approving_follows_the_whole_turn(scripts, tmp_path):
    """No server runs, so work that either command left behind would stay undone."""
    folder = build_team(tmp_path, "team") / "team"
    env = scripts.model.env | {"SHOP_DIR": str(tmp_path), "AGENTSERVE_MODEL": "chat:scripted"}
    jobs = task(scripts, "cli gated", refund("cli"), DONE), task(scripts, "cli free", DONE)
    scripts.plan("cli run", calls(*jobs), say("All done."))

    first = agentserve("run", "-m", "cli run", cwd=folder, env=env, code=1)
    [approval] = printed(first)["approvals"]
    assert printed(first)["status"] == "waiting" and "[subagent] clerk completed" in first.stderr
    assert "The subagent clerk is waiting for approval of refund" in first.stderr
    command = ("approvals", "approve", approval["callId"], "--json")
    last = printed(agentserve(*command, cwd=folder, env=env))
    assert (last["response"], last["usage"]["inputTokens"]) == ("All done.", 50)
    assert approval["childSessionId"] == last["toolCalls"][0]["childSessionId"]
    assert re.search(
        r"clerk/checker +chat:scripted .*Checks", agentserve("info", cwd=folder, env=env).stdout
    )


def test_chat_asks_on_a_childs_behalf(team_site, scripts):
    job = task(scripts, "chat child", call("ask", question="Which?"), refund("chat"), DONE)
    scripts.plan("cli chat", job, say("All done."))
    where = ["--url", team_site.url, "--state-root", team_site.state_root, "--slug", "team"]
    done = agentserve("chat", *where, input="cli chat\nRed\ny\n")
    assert "[clerk] Which?" in done.stderr and "[clerk] refund needs approval" in done.stderr
    assert done.stdout == "All done.\n" and team_site.ledger("chat")


def test_the_agent_tab_lists_subagents_at_every_depth(team_site, team):
    page = words(team.get(f"{team_site.url}/team/playground", params={"view": "agent"}))
    assert "clerk Files orders." in page and "clerk/checker Checks orders." in page


def test_the_inbox_has_one_card_for_it_and_the_dashboard_counts_it_once(team_site, scripts):
    team_site.run_python(ADD_USERS)
    work = calls(refund("inbox order"), usage={"input_tokens": 7_000_000, "output_tokens": 0})
    job = task(scripts, "inbox child", work, DONE)
    chat = scripts.start(team_site.agent("narrow"), "inbox", job, DONE)
    parked(chat)
    with AdminClient(team_site.url) as root:
        root.sign_in("root")
        cards = [card for card in root.get(INBOX).text.split("<article") if "inbox order" in card]
        assert len(cards) == 1 and "subagent clerk" in cards[0] and "Return money" in cards[0]
        ok(root.submit(re.search(r'action="([^"]+)"', cards[0])[1], decision="approve"))
        assert replies(settled(chat)) == ["Done."]

        page = root.get(f"{SESSIONS}{chat.id}/change/").text
        assert "7,000,045" in page and f"{SESSIONS}{children(chat)[0].id}/change/" in page
        dashboard = root.read("/admin/")
        assert re.search(r"\b7[.,]\d+ ?M|\b7,\d{3},\d{3}", dashboard), dashboard


@pytest.mark.browser
def test_the_playground_decides_for_a_child_links_to_it_and_nests_it(
    team_site, team, scripts, page
):
    from playwright.sync_api import expect

    from tests.console.playground.driver import Playground

    steps = refund("page"), call("slow_read", gate="page"), call("slow_write", gate="page 2"), DONE
    inner = task(scripts, "page checker", *steps, subagent="checker")
    chat = scripts.start(team, "page", task(scripts, "page clerk", inner, DONE), say("All done."))
    playground = Playground(page, team_site, "/team").open(chat)
    expect(playground.card("Approval of refund")).to_contain_text("for clerk/checker")
    playground.button("Approve").click()
    expect(playground.card("Tool call refund")).to_contain_text("Approved by")

    playground.open(chat, view="trace")
    deepest = page.locator(".span.depth-2")
    expect(deepest.filter(has_text="slow_read")).to_contain_text("Running")
    team_site.open_gate("page")  # The parent's log gets no event from this.
    expect(deepest.filter(has_text="slow_write")).to_contain_text("Running")
    team_site.open_gate("page 2")
    expect(playground.text("Turn completed")).to_be_visible()
    deepest.filter(has_text="slow_write").click()
    expect(playground.inspector).to_contain_text("page 2")

    playground.open(chat)
    page.get_by_role("link", name="Open the subagent's session").click()
    expect(playground.messages).to_have_text(["page clerk"])
    expect(playground.box).to_have_count(0)
    page.get_by_role("link", name="its parent session").click()
    expect(playground.replies).to_have_text(["All done."])
