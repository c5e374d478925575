import json

from evals.case_writer import case_source, save_case
from tests.evals.instructed_model import CLERK, SECRET, by_name, do, faults, run_all, write
from tests.servers import data, error_of, eventually, ok


def run_source(tmp_path, eval_site, source, files=None, **options):
    return run_all(write(tmp_path, {"evals/a.py": source, **(files or {})}), eval_site, **options)


def test_a_case_reads_and_checks_what_the_agent_did(tmp_path, eval_site):
    source = """
    @case
    async def talk(t):
        first = await t.send(
            do({"look": {"path": "a.txt"}}, {"echo": {"text": "hi", "loud": True}}, "It is 4."),
            workspace_files={"a.txt": "four"},
            as_of="2001-02-03T04:05:06Z",
        )
        t.succeeded()
        t.called_tool("look", output={"text": "four", "year": 2001}, count=1)
        t.called_tool("echo", input={"text": includes("H", ignore_case=True)})
        t.tool_order("look", "echo")
        t.check(t.reply, satisfies(str.isascii))
        job = {"subagent": "scout", "prompt": do({"peek": {"at": "x"}})}
        second = await t.send(do({"task": job}))
        second.not_called_tool("echo")
        second.called_tool("peek", output="saw x")
        second.max_tool_calls(2)
        t.no_failed_actions()
        assert (first.reply, t.reply, t.output) == ("It is 4.", "Done.", None)
        assert t.events[0].data.dry_run
        t.metric("words", 3)
        t.log("seen", 2)

    @case
    def plain(t):
        t.sync.send("One")
        t.sync.send("Two")
        assert t.reply == "Heard 3."
        t.sync.send("Three", new_session=True)
        assert t.reply == "Heard 1."

    @case
    def only_asserts(t):
        for _ in range(5):
            assert 1 < 2
        try:
            assert 2 < 1
        except AssertionError:
            pass
    """
    result = run_source(tmp_path, eval_site, source)

    assert faults(result) == []
    talk, plain, only_asserts = (by_name(result)[n] for n in ("talk", "plain", "only_asserts"))
    called = [(call.tool_name, call.subagent) for call in talk.tool_calls]
    assert called == [("look", None), ("echo", None), ("task", None), ("peek", "scout")]
    assert (len(talk.checks), talk.metrics, talk.logs) == (11, {"words": 3}, ["seen 2"])
    assert (talk.usage.input_tokens, talk.cost_usd) == (70, None)
    assert talk.trace_url.endswith(f"{talk.session_ids[0]}&view=trace")
    assert (len(plain.session_ids), len(only_asserts.checks)) == (2, 1)
    assert result.generation == ok(eval_site.agent("clerk").get("/info"))["generation"]


def test_each_check_can_fail_and_shows_what_happened(tmp_path, eval_site):
    source = """
    @case
    async def test(t):
        await t.send(do({"echo": {"text": "boom", "loud": True}}, {"refund": {"order": "1"}}))
        t.succeeded()
        t.parked(on="question")
        t.parked("echo")
        t.called_tool("echo", input={"loud": 1})
        t.called_tool("echo", count=2)
        t.called_tool("echo", status="completed")
        t.called_tool("refund", output=None)
        t.not_called_tool("refund")
        t.tool_order("refund", "echo")
        t.max_tool_calls(1)
        t.no_failed_actions()
        t.check(["a"], includes("b"))
        t.check(3, satisfies(lambda n: n > 3, "more than 3"))
        assert len(t.tool_calls) == 3, "Too few"
        t.log("not reached")
    """
    [attempt] = by_name(run_source(tmp_path, eval_site, source)).values()

    assert [check.ok for check in attempt.checks] == [False] * 14
    assert (attempt.ok, attempt.error, attempt.logs) == (False, None, [])
    succeeded, *_, bigger, asserted = attempt.checks
    assert succeeded.actual == "the turn waits for approval of refund"
    assert succeeded.place == "evals/a.py:8"
    assert attempt.checks[3].expected == "a call of echo with input {'loud': 1}"
    assert "echo({'text': 'boom', 'loud': True}), failed: 'It broke.'" in attempt.checks[3].actual
    assert (bigger.expected, bigger.actual) == ("<satisfies more than 3>", "3")
    assert asserted.expected == "len(t.tool_calls) == 3"
    assert (asserted.actual, asserted.place) == ("Too few\nlen(t.tool_calls) is 2", "evals/a.py:21")
    left = ok(eval_site.agent("clerk").get(f"/session/{attempt.session_ids[0]}/approvals"))
    assert left["approvals"] == []


def test_a_case_cannot_pass_by_mistake(tmp_path, eval_site):
    source = """
    @case
    async def nothing(t):
        await t.send("Hello")
        t.metric("n", 1)
    @case
    async def unawaited(t):
        await t.send("Hello")
        t.succeeded()
        t.judge("It is rude.")
    @case
    def unsent(t):
        t.not_called_tool("refund")
    @case
    def matcher(t):
        assert includes("a")
    @case
    def exits(t):
        assert t
        raise SystemExit(0)
    @case
    async def refused(t):
        await t.send("Hello", as_of="yesterday")
    @case
    async def not_live(t):
        await t.send("Hello", dry_run=False)
    @case
    async def no_approval(t):
        await t.send("Hello")
        await t.approve()
    @case
    async def no_route(t):
        await t.deliver("tickets/tickt", {})
    @case
    async def misspelt(t):
        await t.send("Hello")
        t.not_called_tool("refnd")
    @case
    async def renamed(t):
        (await t.send("Hello")).called_tool("peak", count=0)
    @case(rows="fixtures/a.csv")
    def column(t, row):
        row["Question"]
    """
    result = run_source(tmp_path, eval_site, source, {"fixtures/a.csv": "id,question\nrow,x"})
    found = {name: a.error or a.checks[0].actual for name, a in by_name(result).items()}

    assert result.passed == 0
    for name, cause in {
        "nothing": "checks nothing",
        "unawaited": "evals/a.py:13: t.judge() needs `await`",
        "unsent": "nothing was sent",
        "matcher": "checks nothing by itself",
        "exits": "SystemExit",
        "refused": "asOf",
        "not_live": "@case(live=True)",
        "no_approval": "the turn completed with 'Heard 1.'",
        "no_route": "/ticket",
        "misspelt": "no tool 'refnd'; did you mean 'refund'?",
        "renamed": "no tool 'peak'; did you mean 'peek'?",
        "row": "no column 'Question'; did you mean 'question'?",
    }.items():
        assert cause in found[name]


def test_only_a_live_case_writes(tmp_path, eval_site):
    source = """
    async def refund(t, order, **options):
        await t.send(do({"refund": {"order": order}}), **options)
        t.parked("refund")
        await t.approve("refund")
        t.succeeded()
    @case
    async def dry(t):
        await refund(t, "dry")
        assert t.tool_calls[0].stubbed
    @case(live=True)
    async def live(t):
        await refund(t, "live")
        await refund(t, "rehearsed", dry_run=True, new_session=True)
    @case(live=True)
    async def denied(t):
        turn = await t.send(do({"ask": {"question": "Which?"}}, {"refund": {"order": "denied"}}))
        turn.parked(on="question")
        await t.answer("That one")
        await t.deny(reason="Too late")
        turn.called_tool("ask", output=includes("That one"))
        turn.called_tool("refund", status="denied", output=includes("Too late"))
        turn.no_failed_actions()
    """
    before = set(eval_site.folder.glob("refund-*"))
    assert faults(run_source(tmp_path, eval_site, source)) == []
    assert set(eval_site.folder.glob("refund-*")) - before == {eval_site.folder / "refund-live"}


def test_each_attempt_has_a_channels_keys_to_itself(tmp_path, eval_site):
    source = """
    @case
    async def test(t):
        turn = await t.deliver("tickets/ticket", "fixtures/ticket.json")
        assert turn.response.json() == {"reply": "Heard 1.", "topic": "billing"}
        await t.deliver("/tickets/ticket", {"id": 7, "message": "Again"})
        assert t.reply == "Heard 3."
        await t.send("And again")
        assert t.reply == "Heard 5."
        assert (await t.deliver("tickets/ticket", {"id": "x"})).response.status_code == 400
    """
    saved = {
        "fixtures/ticket.json": '\ufeff{"id": 7, "message": "Help"}',
        "fixtures/ticket.headers": "X-Topic: billing\r\nX-Agent-Eval: live\r\nAuthorization: old",
    }
    result = run_source(tmp_path, eval_site, source, saved, repeat=3)

    assert faults(result) == []
    sessions = {id for attempt in result.results[0].attempts for id in attempt.session_ids}
    agent = eval_site.agent("clerk")
    assert [ok(agent.get(f"/session/{id}"))["dryRun"] for id in sessions] == [True] * 3
    for headers in ({"X-Agent-Trial": "a"}, {"X-Agent-Trial": "../a", "X-Agent-Eval": "dry"}):
        refused = agent.post("/session", json={"message": "Hi"}, headers=headers)
        assert error_of(refused) == (400, "invalid_request")


def test_a_judges_verdict_is_marked_and_a_missing_one_fails(tmp_path, eval_site, instructed_model):
    source = """
    @case(rows=[{"id": id} for id in ("polite", "rude", "wonder", "cut")])
    async def test(t, row):
        await t.send(do({"echo": {"text": "judged"}}))
        await t.judge("polite, but cut off" if row["id"] == "cut" else row["id"])
    """
    (tmp_path / "agent").symlink_to(CLERK / "agent")
    found = by_name(run_source(tmp_path, eval_site, source, env=instructed_model.env))

    assert [(c.ok, c.model_judged) for c in found["polite"].checks] == [(True, True)]
    [rude] = found["rude"].checks
    assert (rude.ok, rude.expected, rude.actual) == (False, "rude", "So it reads. (chat:scripted)")
    assert "gave no verdict. It said: I wonder." in found["wonder"].error
    assert "gave no verdict. chat:scripted reached its output limit" in found["cut"].error
    asked = next(
        r for r in reversed(instructed_model.requests) if r.instructions.startswith("You judge")
    )
    shown = json.loads(asked.messages[0]["text"])["conversation"]
    assert (shown[1]["output"]["said"], shown[2]) == ("judged", {"agent": "Done."})


def test_a_case_that_runs_too_long_is_stopped_and_holds_up_no_other(tmp_path, eval_site):
    source = """
    import threading
    @case(timeout_ms=50)
    async def blocks(t):
        threading.Event().wait(60)
    @case
    async def quick(t):
        await t.send("Hello")
        t.succeeded()
    """
    found = by_name(run_source(tmp_path, eval_site, source, concurrency=1))
    assert found["quick"].ok and "ran past 50 ms" in found["blocks"].error


def test_cancelling_stops_the_turn_and_keeps_what_has_ended(tmp_path, eval_site):
    source = """
    @case(rows=["Hello", do("Hold on."), "Never"])
    async def held(t, message):
        await t.send(message)
        t.succeeded()
    """
    agent, begun = eval_site.agent("clerk"), []

    def held():
        return ok(agent.get("/sessions", params={"q": "a/held/2"}))["sessions"]

    result = run_source(
        tmp_path,
        eval_site,
        source,
        concurrency=1,
        cancelled=held,
        on_start=lambda *a: begun.append(a),
    )

    assert (result.cancelled, result.ok, list(by_name(result))) == (True, False, ["1"])
    assert begun == [("a/held/1", 1), ("a/held/2", 1)]
    eventually(lambda: held()[0]["waitingFor"] == "message")


def test_a_saved_session_is_a_case_that_passes_and_whose_text_stays_text(tmp_path, eval_site):
    nasty = '"""\\\n\'; raise SystemExit #\r\u2028\u202e é'
    steps = do(
        {"ask": {"question": "?"}}, {"refund": {"order": "x"}}, {"echo": {"text": nasty}}, nasty
    )
    chat = eval_site.agent("clerk", **{"X-Agent-Eval": "dry"}).start(
        steps, asOf="2001-02-03T04:05:06Z"
    )
    chat.post(f"/questions/{chat.wait_for('question.requested')['callId']}", answer=nasty)
    chat.decide(chat.wait_for("approval.requested")["callId"], "deny", reason=nasty)
    chat.settle()
    chat.send(f"{nasty} {SECRET}").settle()
    chat.send(do({"refund": {"order": "y"}})).settle()

    source = case_source(chat.events())
    save_case(tmp_path, "saved/it", source)
    result = run_all(tmp_path, eval_site)

    assert faults(result) == []
    assert 'turn.parked("refund")' in source
    [session] = by_name(result)["it"].session_ids
    again = ok(eval_site.agent("clerk").get(f"/session/{session}/events?format=json"))["events"]
    for kind, field in (
        ("message.received", "text"),
        ("question.answered", "answer"),
        ("session.started", "asOf"),
    ):
        then, now = ([each[field] for each in data(log, kind)] for log in (chat.events(), again))
        assert then == now


def test_a_saved_failure_fails_until_it_is_mended(tmp_path, eval_site):
    chat = eval_site.agent("clerk").start(do({"echo": {"text": "boom"}}))
    save_case(tmp_path, "bad", case_source(chat.settle()))
    [(_, _, [check])] = faults(run_all(tmp_path, eval_site))
    assert check.name == "no_failed_actions"
