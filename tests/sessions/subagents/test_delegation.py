"""What a `task` call starts, what the child is given, and what comes back."""

import json

import pytest

from agentserve.testing import call, calls, fail, say
from tests.servers import data, error_of, eventually, ok, types
from tests.sessions.scripted_agents import field, refund, replies, settled, statuses
from tests.sessions.subagents.agents import children, family_settled, task

DONE = say("Done.")


def test_a_subagent_works_in_a_task_session_and_its_answer_is_the_result(team, scripts):
    job = task(scripts, "find A1", call("lookup", order="A1"), say("It is paid."))
    chat = scripts.start(team, "simple", job, DONE)
    events, [child] = family_settled(chat), children(chat)

    assert types(events)[4:10] == [
        *("actions.requested", "action.started", "subagent.started", "subagent.completed"),
        *("turn.resumed", "action.result"),
    ]
    assert scripts.told("simple") == ["It is paid."] and replies(events) == ["Done."]
    assert types(child.events())[-2:] == ["turn.completed", "session.completed"]
    asked = scripts.requests("find A1")[0]
    assert asked.instructions == "You file." and len(asked.messages) == 1
    shown = child.get()
    assert (shown["status"], shown["task"], shown["subagent"]) == ("completed", True, "clerk")
    assert (shown["parentSessionId"], shown["owner"]) == (chat.id, chat.get()["owner"])
    assert shown["continuationToken"] is None


def test_a_subagent_has_its_own_model_tools_skills_and_output(team, scripts):
    job = task(scripts, "quote", say('{"cents": 12}'), subagent="quoter")
    events = family_settled(scripts.start(team, "own model", job, DONE))
    assert field(events, "action.result", "output") == [{"cents": 12}]
    [asked] = scripts.requests("quote")
    assert asked.format == "anthropic" and "Our rates." in asked.instructions
    assert not {"task", "refund", "read"} & set(asked.tools)
    offered = json.dumps(scripts.requests("own model")[0].body["tools"])
    assert "- clerk: Files orders." in offered and "checker" not in offered


def test_subagents_and_reads_run_side_by_side_and_a_write_waits_for_them(team_site, team, scripts):
    jobs = [task(scripts, g, call("slow_read", gate=g), say(g)) for g in ("left", "right")]
    step = calls(jobs[0], call("slow_read", gate="middle"), jobs[1], call("note", text="after"))
    chat = scripts.start(team, "side by side", step, DONE)
    eventually(lambda: all(map(team_site.ledger, ("left", "middle", "right"))))
    team_site.open_gate("middle")
    team_site.open_gate("right")
    chat.wait_for("subagent.completed")
    assert chat.get()["status"] == "running" and not team_site.ledger("after")

    team_site.open_gate("left")
    assert replies(family_settled(chat)) == ["Done."]
    assert scripts.told("side by side") == ["left", "middle", "right", "after"]


def test_more_jobs_than_may_run_at_once_go_in_waves(team, scripts):
    jobs = [task(scripts, f"wave {n}", say(str(n))) for n in range(18)]
    kinds = types(settled(scripts.start(team, "waves", calls(*jobs), DONE)))
    assert kinds[: kinds.index("subagent.completed")].count("subagent.started") == 16
    assert scripts.told("waves") == [str(n) for n in range(18)]


def test_nested_subagents_finish_under_a_cap_of_one_turn(team_site, scripts):
    def start(name):
        inner = [task(scripts, f"{name} {n}", say("Fine."), subagent="checker") for n in (1, 2)]
        outer = task(scripts, f"{name} clerk", calls(*inner), say("Filed."))
        return scripts.start(team_site.agent("narrow"), name, outer, DONE)

    for chat in [start("cap a"), start("cap b")]:
        assert replies(family_settled(chat)) == ["Done."]
    assert scripts.requests("cap a 1")[0].instructions == "You check."
    assert "task" not in scripts.requests("cap a 1")[0].tools


def test_a_child_inherits_dry_run_as_of_and_the_workspace(team_site, team, scripts):
    past = "2020-01-01T00:00:00Z"
    work = calls(call("read", path="a.txt"), call("sales", until=past), refund("dry child"))
    scripts.plan("inherit", task(scripts, "heir", work, DONE), DONE)
    chat = team.start("inherit", dryRun=True, asOf=past, workspaceFiles={"a.txt": "shared"})
    family_settled(chat)
    read, now, refunded = scripts.told("heir")
    assert "shared" in read and now == past and "pretend" in refunded
    assert not team_site.ledger("dry child")
    assert "a.txt" in json.dumps(children(chat)[0].get("/files"))


def test_a_failed_subagent_or_a_wrong_name_is_an_error_and_the_turn_goes_on(team, scripts):
    wrong = call("task", subagent="clerc", prompt="Go"), call("task", subagent="clerk", prompt=" ")
    chat = scripts.start(team, "fails", calls(task(scripts, "doomed", fail(400)), *wrong), DONE)
    events = family_settled(chat)
    assert statuses(events) == ["failed"] * 3 and replies(events) == ["Done."]
    failed, misnamed, blank = scripts.told("fails")
    assert "The subagent failed" in failed and "'clerk'" in misnamed and "prompt" in blank
    [child] = children(chat)
    assert types(child.events())[-1] == "session.failed" and child.get()["status"] == "failed"


def test_a_subagent_that_was_cut_off_has_failed_and_its_parent_reads_the_text(team, scripts):
    job = task(scripts, "verbose", say("Half a", finish="length"))
    assert statuses(family_settled(scripts.start(team, "cut off", job, DONE))) == ["failed"]
    [told] = scripts.told("cut off")
    assert "output limit" in told and told.endswith("Its unfinished reply:\nHalf a")


def test_a_long_answer_goes_to_a_file_like_any_other_output(team, scripts):
    job = task(scripts, "ramble", say("x" * 100_001, chunks=1))
    [output] = field(settled(scripts.start(team, "long", job, DONE)), "action.result", "output")
    assert "All of it is in the workspace file tool-output/" in output


def test_a_task_session_takes_no_follow_up_fork_or_direct_call(team, scripts):
    chat = scripts.start(team, "closed", task(scripts, "once", DONE), DONE)
    settled(chat)
    [child] = children(chat)
    for refused in (
        child.post(message="More"),
        child.post("/fork", atIndex=1),
        team.call("lookup", {"order": "A1"}, sessionId=child.id),
    ):
        assert error_of(refused) == (409, "task_session") and chat.id in refused.text
    assert ok(child.post("/stop"))["stopped"] is False
    direct = ok(team.call("task", {"subagent": "clerk", "prompt": "Go"}))
    assert direct["isError"] and "Send a message" in direct["result"]

    def listed(**filters):
        return [each["sessionId"] for each in ok(team.get("/sessions", params=filters))["sessions"]]

    assert chat.id in listed() and child.id not in listed()
    assert listed(parentSessionId=chat.id) == [child.id]
    assert child.id in listed(channel="subagent", status="completed")


def test_the_parents_time_limit_leaves_out_the_wait(team_site, scripts):
    agent = team_site.agent("hurried")
    job = task(scripts, "unhurried", call("slow_read", gate="unhurried"), DONE)
    chat = scripts.start(agent, "patient", job, DONE)
    eventually(lambda: team_site.ledger("unhurried"))
    clock = scripts.start(agent, "clock", call("slow_read", gate="never"))
    assert field(settled(clock), "turn.failed", "code") == ["time_limit"]
    team_site.open_gate("unhurried")
    assert replies(settled(chat)) == ["Done."]


def tokens(count):
    return {"input_tokens": count, "output_tokens": 0}


def test_cost_adds_up_through_every_level_even_in_mid_work(team_site, scripts):
    slow = calls(call("slow_read", gate="costly"), usage=tokens(10_000))
    inner = task(scripts, "cost 3", slow, say("Ok", usage=tokens(10)), subagent="checker")
    outer = task(scripts, "cost 2", calls(inner, usage=tokens(1_000)), say("Ok", usage=tokens(10)))
    steps = calls(outer, usage=tokens(100)), say("Ok", usage=tokens(10))
    chat = scripts.start(team_site.agent("thrifty"), "cost 1", *steps)
    eventually(lambda: team_site.ledger("costly"))
    midway = chat.get("/cost")
    team_site.open_gate("costly")
    [end] = data(family_settled(chat), "turn.completed")

    assert (midway["usage"]["inputTokens"], midway["costUsd"]) == (11_100, pytest.approx(0.02775))
    for spent in (chat.get("/cost"), chat.get("/cost")["turns"][0], end):
        assert spent["usage"]["inputTokens"] == 11_130
        assert spent["costUsd"] == pytest.approx(0.027825)
    ok(chat.agent.delete(children(chat)[0].path))
    assert chat.get("/cost")["costUsd"] == pytest.approx(0.027825)


def test_siblings_draw_on_the_parents_cost_limit_together(team_site, scripts):
    def spender(name):
        return task(scripts, name, calls(call("slow_read", gate="spent"), usage=tokens(25_000)))

    chat = scripts.start(team_site.agent("thrifty"), "limit", calls(spender("s1"), spender("s2")))
    eventually(lambda: team_site.ledger("spent")[1:])
    team_site.open_gate("spent")
    assert field(family_settled(chat), "turn.failed", "code") == ["cost_limit"]
    for child in children(chat):
        assert field(child.events(), "session.failed", "code") == ["cost_limit"]
