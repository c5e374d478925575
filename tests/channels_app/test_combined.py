"""One agent with GitHub, Slack, a hook and a schedule: where the parts meet."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from agentserve.testing import ScriptedModel
from tests.channels_app.github.stand_in import SECRET, StandIn, signed
from tests.channels_app.github.webhook_sender import WebhookSender, isolated, rows
from tests.channels_app.schedules.office_agent import SCHEDULES, asking, chat_of, respond, row_of
from tests.channels_app.slack.stand_in import Slack
from tests.channels_app.slack.web_api import CYD, DIRECT
from tests.channels_app.ticket_system import AGENTS, LOG
from tests.console.admin.staff import ADD_USERS, AdminClient, log_in_as
from tests.servers import eventually, ok


@pytest.fixture(scope="module")
def fake_github():
    with StandIn() as fake_github:
        yield fake_github


@pytest.fixture(scope="module")
def repo(fake_github):
    return fake_github.repository()


@pytest.fixture(scope="module")
def slack():
    with closing(Slack()) as slack:
        yield slack


@pytest.fixture(scope="module")
def bot(make_site, fake_github, repo, slack, tmp_path_factory):
    folder = tmp_path_factory.mktemp("combined")
    agents = shutil.copytree(Path(__file__).parent / "combined", folder / "agents")
    shutil.copytree(AGENTS / "desk/agent/lib", agents / "bot/agent/lib")
    shutil.copytree(AGENTS / "desk/agent/tools", agents / "bot/agent/tools")
    env = fake_github.app_env | isolated(fake_github, folder) | slack.env | slack.tokens()
    env |= {"GITHUB_WEBHOOK_SECRET": SECRET, "GITHUB_REPOSITORIES": repo.name}
    flags = {"dev": True, "reload": True, "delivery_backoff_seconds": 0.02, "delivery_attempts": 3}
    with (
        ScriptedModel(respond=respond) as model,
        closing(make_site(agents, model.env | env, **flags)) as site,
    ):
        site.run_python(ADD_USERS)
        site.api, site.operator = site.agent("bot"), log_in_as(site, "operator")
        eventually(lambda: fake_github.seen("GET", "/pulls$")[2:])  # Polling has its cursor.
        yield site


def ended(site, count=1, **which):
    """Wait until there are so many such deliveries, and all have ended."""

    def check():
        found = rows(site, **which)
        return len(found) >= count and all(row["ended_at"] for row in found) and found

    return eventually(check)


def answered(repo, number):
    return [body.rpartition("\n\n")[0] for body in repo.said(number)]


def test_a_handler_that_times_out_is_not_run_beside_itself(bot, fake_github, repo):
    assert bot.api.post("/channels/hasty").status_code == 500
    bot.api.post("/channels/hasty_hub", **signed("issues", repo.open(issue=True)))

    found = [*ended(bot, 4, channel="hasty"), *ended(bot, channel="hasty_hub")]
    late, stuck = "It timed out after 0.3 s.", "It timed out after 0.3 s and was stopped."
    # Their process is killed with the last of its calls, and they may time out in any order.
    reasons = {row["name"]: row["reason"] for row in found}
    assert {
        name: it.replace("may still be running", "was stopped") for name, it in reasons.items()
    } == {
        "POST /": late,
        "awaiting": f"Gave up after 3 attempts. {late}",
        "blocking": stuck,
        "blocking_inside": stuck,
        "issues.opened": stuck,
    }


def test_a_reminder_answers_on_github_and_no_replay_reopens_the_status(bot, repo):
    opened = repo.open("Look")
    number, commit = opened["number"], opened["pull_request"]["head"]["sha"]
    chat = (hook := WebhookSender(bot, "bot")).chat(repo, number)
    hook.drain(chat)
    ok(chat.post("/reminders", message="Look again", afterSeconds=0.05))
    eventually(lambda: repo.said(number)[1:])
    sent = ended(bot, 4, session_id=chat.id, kind="event")
    for row in reversed(sent):
        bot.operator.submit(f"{LOG}{row['id']}/replay/")
    ended(bot, 2 * len(sent), session_id=chat.id, kind="event")

    first, second = answered(repo, number)
    assert first.startswith("Heard: Look") and second.endswith(": Look again")
    states = [status["state"] for status in repo.statuses if status["sha"] == commit]
    assert states == ["pending", "success", "success"]
    assert f"{repo.name}#{number} Look" in bot.operator.read(LOG, q=sent[0]["uid"])


def test_an_agents_secrets_page_lists_a_shared_secret_of_its_channel(bot):
    with closing(AdminClient(bot.url)) as deployer:
        deployer.sign_in("deployer")
        deployer.submit("/admin/secrets/", name="GITHUB_WEBHOOK_SECRET", value=SECRET)
        page = deployer.read("/admin/agents/bot/secrets/")
    assert "GITHUB_WEBHOOK_SECRET shared" in page and SECRET not in page


def test_a_schedule_that_parks_in_slack_says_so_in_its_history(bot, slack):
    page = row_of(bot.operator, SCHEDULES, "payday")
    bot.operator.submit(f"{page}run/")
    [root] = eventually(lambda: [each for each in slack.api.messages if each.text == "Payday"])
    [card] = slack.await_cards(root)
    eventually(lambda: "needs approval" in bot.operator.read(f"{page}change/"))

    slack.press(card, "Approve", user=CYD)
    slack.await_reply(root, "Heard: refunded")
    assert "UTC completed" in bot.operator.read(f"{page}change/")
    assert len(bot.ledger("payday")) == 1


def test_hooks_and_handlers_catch_up_in_order_once_their_agent_loads_again(bot, slack):
    root = slack.say(asking("refund", about="in Slack"), channel=DIRECT)
    [card] = slack.await_cards(root)
    in_slack = chat_of(bot.api, rows(bot, name="approval.requested")[-1]["session_id"])
    plain = bot.api.start(asking("refund", about="by HTTP"))
    calls = {chat: chat.wait_for("approval.requested")["callId"] for chat in (in_slack, plain)}
    ended(bot, session_id=in_slack.id)

    (typo := bot.path / "bot/agent/tools/typo.py").write_text("def (")
    eventually(lambda: bot.api.get("/info").status_code != 200)
    for chat, call_id in calls.items():
        ok(chat.decide(call_id, "deny"))
    typo.unlink()

    for chat in calls:
        eventually(lambda chat=chat: bot.ledger(chat.id)[1:])
        heard = [entry["what"] for entry in bot.ledger(chat.id)]
        assert heard == ["approval.resolved", "turn.completed"]
    assert {row["status"] for row in ended(bot, session_id=in_slack.id)} == {"done"}
    assert "Denied" in card.shown and len(slack.shown(root)) == 2


@pytest.mark.postgres
def test_two_nodes_that_poll_and_listen_post_each_answer_once(
    bot, make_site, fake_github, repo, slack
):
    eventually(lambda: len(slack.sockets) == 1)
    with closing(make_site(bot.path, bot.env)) as other:
        eventually(lambda: "holds the Slack socket" in other.server.log)
        assert len(slack.sockets) == 1
        numbers, roots = [], []
        for n in range(20):
            # Whichever node is quicker takes a delivery, so go on until each has had one.
            if n >= 4 and len({row["node"] for row in rows(bot, agent="bot")} - {""}) == 2:
                break
            numbers.append((opened := repo.open(f"Pull {n}"))["number"])
            roots.append(root := slack.say(f"Message {n}", channel=DIRECT))
            slack.deliver(root, attempt=1)
            for node in (bot, other) if n % 2 else (other, bot):
                WebhookSender(node, "bot").send("pull_request", opened, delivery=f"twice-{n}")
        for n, root in enumerate(roots):
            assert slack.await_reply(root, f"Heard: Message {n}") == [f"Heard: Message {n}"]
        eventually(lambda: all(map(repo.said, numbers)))
        polls = len(fake_github.seen("GET", "/pulls$"))
        eventually(lambda: fake_github.seen("GET", "/pulls$")[polls + 2 :])
        found = ended(bot, agent="bot")

    assert [len(repo.said(number)) for number in numbers] == [1] * len(numbers)
    assert len({row["node"] for row in found} - {""}) == 2
