"""Experiments on a real server. The weights leave each draw one outcome."""

import re
import shutil
from pathlib import Path

import pytest

from agentserve.testing import call, fail, say
from tests.console.admin.staff import ADD_USERS, AdminClient, log_in_as
from tests.servers import Chat, data, eventually, ok

PAGE = "/admin/experiments/lab/concise/"
DELIVERIES = "/admin/channels_app/delivery/"
OWN = "Help the caller."
SHORT = f"{OWN}\n\nOne paragraph at most."


@pytest.fixture(scope="module")
def site(make_site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiments") / "agents"
    shutil.copytree(Path(__file__).parent / "agents", folder)
    env = {"AGENTSERVE_MODEL": "openai:gpt-4o"}
    site = make_site(folder, env, dev=True, reload=True, delivery_backoff_seconds=0.05)
    site.run_python(ADD_USERS)
    site.operator = log_in_as(site, "operator")
    yield site
    site.close()


@pytest.fixture
def ab_agent(site):
    return site.agent("lab")


def talk(agent, model, message, *steps, **fields):
    model.add(*steps, say("All is well."))
    return finished(agent.start(message, **fields))


def finished(chat):
    chat.settle()
    return chat


def variants(chat):
    return data(chat.events(), "session.started")[0]["abs"]


def sent(model, number=-1):
    request = model.requests[number]
    return request.body["model"], request.instructions


def samples(site, chat, count=1):
    return eventually(lambda: len(found := site.ledger(chat.id)) >= count and found)


def counts(site, variant="short", page=PAGE):
    """The row of sessions, turns and failures, after the callers where they are counted."""
    row = re.search(rf"Failures .*?{variant} (?:\d+%|removed)((?: \d+)+)", site.operator.read(page))
    return [int(number) for number in row[1].split()]


def growth(site, before):
    return [now - then for now, then in zip(counts(site), before, strict=True)]


def child_of(site, chat, slug):
    child = chat.wait_for("subagent.started")["childSessionId"]
    return Chat(site.agent(slug), {"sessionId": child, "continuationToken": None})


def write_to_desk(ab_agent, model, who, plan="free"):
    model.add(say("Noted."))
    body = {"text": "Hello", "who": who, "plan": plan}
    return finished(Chat(ab_agent, ok(ab_agent.post("/channels/desk", json=body))))


def test_a_variant_changes_the_model_and_the_instructions_and_is_logged(site, ab_agent, model):
    before = counts(site)
    chat = talk(ab_agent, model, "Hello", call("variant"))

    assert variants(chat) == {"concise": "short"}
    assert sent(model) == ("gpt-4o-mini", SHORT)
    assert chat.wait_for("turn.started")["model"] == "openai:gpt-4o-mini"
    assert chat.wait_for("action.result")["output"] == {"concise": "short"}
    assert growth(site, before) == [1, 1, 0]
    assert samples(site, chat) == [
        {
            "about": chat.id,
            "variant": "short",
            "message": "Hello",
            "reply": "All is well.",
            "failure": None,
            "tool_calls": ["variant"],
            "input_tokens": 20,
            "metrics": {"words": 3, "used_tool": True},
        }
    ]


@pytest.mark.parametrize(
    ("message", "headers"),
    [("leave me out", {}), ("break when", {}), ("Hello", {"X-Agent-Eval": "live"})],
)
def test_a_session_that_is_left_out_gets_the_agent_as_it_is(site, model, message, headers):
    before = counts(site)
    chat = talk(site.agent("lab", **headers), model, message, call("variant"))

    assert (variants(chat), sent(model)) == ({}, ("gpt-4o", OWN))
    assert chat.wait_for("action.result")["output"] == {"concise": None}
    assert growth(site, before) == [0, 0, 0]


def test_a_channel_and_a_schedule_enrol_and_two_experiments_add_up(site, ab_agent, model):
    both = write_to_desk(ab_agent, model, "first")
    assert variants(both) == {"concise": "short", "tone": "warm"}
    assert sent(model)[1] == f"{SHORT}\n\nBe warm."
    assert variants(write_to_desk(ab_agent, model, "second", "paid")) == {"concise": "short"}

    model.add(say("Happy new year."))
    assert ab_agent.post("/dev/schedules/yearly").is_success
    eventually(lambda: [each for each in site.ledger() if each["reply"] == "Happy new year."])
    assert sent(model) == ("gpt-4o-mini", SHORT)


def test_a_failed_turn_is_counted_and_sampled(site, ab_agent, model):
    before = counts(site)
    model.add(fail(400, "No."))
    chat = finished(ab_agent.start("Hello"))

    [sample] = samples(site, chat)
    assert sample["failure"] == chat.wait_for("turn.failed")["code"]
    assert sample["metrics"] == {"used_tool": False}
    assert growth(site, before) == [1, 1, 1]


def test_a_subagent_knows_the_variant_and_its_tokens_are_its_parents(site, ab_agent, model):
    before = counts(site)
    job = call("task", subagent="helper", prompt="Go")
    chat = talk(ab_agent, model, "Hello", job, call("variant"), say("Did it."))

    assert child_of(site, chat, "lab").wait_for("action.result")["output"] == {"concise": "short"}
    assert sent(model, 1) == ("gpt-4o", "Do the job.")
    assert samples(site, chat)[0]["input_tokens"] == 40
    assert growth(site, before) == [1, 1, 0]

    model.add(say("Again."))
    chat.send("And now?").wait_for("turn.completed", 2)
    assert samples(site, chat, 2)[1]["input_tokens"] == 10


def test_a_peer_draws_from_its_own_experiments(site, ab_agent, model):
    chat = talk(ab_agent, model, "Hello", call("expert__send_message", message="Why?"), say("So."))

    assert variants(child_of(site, chat, "expert")) == {"ab": "new"}
    assert sent(model, 1) == ("gpt-4o", "Guess.")
    assert counts(site, "new", "/admin/experiments/expert/ab/") == [1, 1, 0]


def test_a_fork_and_a_dry_run_have_a_variant_and_do_not_count(site, ab_agent, model):
    source = talk(ab_agent, model, "Hello")
    before, last = counts(site), source.events()[-1]["index"]
    model.add(say("Forked."), say("Judged."))

    finished(source.fork(last, message="Go on"))
    assert sent(model) == ("gpt-4o-mini", SHORT)
    source.agent = site.agent("lab", **{"X-Agent-Eval": "dry"})
    finished(source.fork(last, message="Go on"))
    assert sent(model) == ("gpt-4o", OWN)
    assert variants(talk(ab_agent, model, "Hello", dryRun=True)) == {"concise": "short"}
    assert growth(site, before) == [0, 0, 0]


def test_erasing_a_session_takes_it_out_of_the_results(site, ab_agent, model):
    before = counts(site)
    chat = talk(ab_agent, model, "Hello")
    samples(site, chat)

    ok(ab_agent.delete(chat.path))

    assert growth(site, before) == [0, 0, 0]


def test_a_broken_metric_spoils_neither_the_turn_nor_the_others_and_can_be_retried(
    site, ab_agent, model
):
    chat = talk(ab_agent, model, "break derive")
    eventually(lambda: "1 sample failed" in site.operator.read(PAGE))

    assert chat.wait_for("turn.completed")["result"] == "All is well."
    assert samples(site, chat)[0]["metrics"] == {"used_tool": False}
    listed = site.operator.get(DELIVERIES, params={"status": "failed", "channel": "a/b"}).text
    assert "The metric words must be a number, True, False or None, not str." in listed
    site.open_gate("mended")
    [pk] = re.findall(r'name="_selected_action" value="(\d+)"', listed)
    site.operator.act(DELIVERIES, "retry", pk)
    done = {"q": chat.id, "status": "completed"}
    eventually(lambda: f'value="{pk}"' in site.operator.get(DELIVERIES, params=done).text)
    assert len(site.ledger(chat.id)) == 1


def test_on_sample_is_tried_again(site, ab_agent, model):
    first, second = samples(site, talk(ab_agent, model, "stumble"), 2)

    assert first == second


def test_the_results_are_linked_for_those_who_may_see_them(site, ab_agent):
    assert [each["name"] for each in ok(ab_agent.get("/info"))["experiments"]] == [
        "concise",
        "tone",
    ]
    assert PAGE in site.operator.get("/lab/playground?view=agent").text
    assert PAGE in site.operator.get("/admin/experiments/").text
    assert "Are &lt;b&gt;short" in site.operator.get(PAGE).text
    assert site.operator.get("/admin/experiments/lab/nope/").status_code == 404
    with AdminClient(site.url) as approver:
        approver.sign_in("approver")
        assert approver.get("/admin/experiments/").status_code == 403
        assert approver.get(PAGE).status_code == 403


def test_variants_and_samples_outlast_a_crash_and_new_weights(site, ab_agent, model):
    """It is the last test, because it changes the agent."""
    write_to_desk(ab_agent, model, "regular")
    chat = talk(ab_agent, model, "hang")
    samples(site, chat)
    before, ab = counts(site), site.path / "lab/agent/ab"

    site.kill()
    for file, old, new in [
        (ab / "concise.py", '"control": 0, "short": 1', '"control": 1, "short": 0'),
        (ab / "tone.py", '"control": 0, "warm": 1', '"control": 1e9, "warm": 1e-9'),
    ]:
        file.write_text(file.read_text().replace(old, new))
    site.start()

    assert samples(site, chat, 2)[1]["metrics"] == {"words": 3, "used_tool": False}
    model.add(say("Still short."))
    chat.send("More").wait_for("turn.completed", 2)
    assert sent(model) == ("gpt-4o-mini", SHORT)
    assert variants(write_to_desk(ab_agent, model, "regular")) == {
        "concise": "control",
        "tone": "warm",
    }
    assert variants(write_to_desk(ab_agent, model, "newcomer"))["tone"] == "control"
    assert growth(site, before) == [0, 1, 0]

    (ab / "concise.py").unlink()
    eventually(lambda: len(ok(ab_agent.get("/info"))["experiments"]) == 1)
    model.add(say("At length."))
    chat.send("More").wait_for("turn.completed", 3)
    assert sent(model) == ("gpt-4o", OWN)
    assert "not running" in site.operator.read(PAGE)
    assert growth(site, before) == [0, 1, 0]
