"""A state machine over the real actions, writer, runner and database. It prints what it met."""

import json
import os
import random
import time
from collections import Counter
from dataclasses import replace
from itertools import count
from pathlib import Path

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from agentserve import Model, bootstrap

bootstrap.prepare()

# ruff: noqa: E402 (models can be imported only once Django is set up)
from django.utils import timezone

from agentserve.access.callers import Caller
from agentserve.catalog import catalog
from agentserve.providers.types import UserMessage
from agentserve.providers.wire import anthropic, chat_completions, responses
from agentserve.sdk.sync_bridge import background_loop
from agentserve.server.node import load_agents
from agentserve.testing import ScriptedModel, call, calls, check_request, say
from benchmarks.crashes.evidence import select
from benchmarks.crashes.model import topic_of
from benchmarks.crashes.till import ASKED_CENTS, GATED, read_ledger
from benchmarks.log_rules import broken_rules, defers
from sessions.actions.answer import answer
from sessions.actions.decide import decide
from sessions.actions.fork import fork
from sessions.actions.send import Address, FollowUp, send
from sessions.actions.stop import stop
from sessions.history.messages import History
from sessions.history.prompts import prompt_for
from sessions.log.records import read_records
from sessions.message import Message, MessageOptions
from sessions.models import Approval, Session, Turn
from tests.sessions.lifecycle.pausable_node import PausableNode

TESTER = Caller("tester", frozenset({"chat", "approve", "view_any", "continue_any"}))
COLLEAGUE = replace(TESTER, principal="colleague")
PROVIDERS = {
    "chat": (chat_completions.ChatExchange, "chat:scripted"),
    "responses": (responses.ResponsesExchange, "openai:scripted"),
    "anthropic": (anthropic.AnthropicExchange, "anthropic:scripted"),
}
PICK, PASSES = st.integers(0, 999), st.sampled_from([0, 1, 2, 3, 4, 5, 7, 9, 14, 30])
DECISION = st.sampled_from(["deny", "approve", "edit"])
MID_STEP = st.sampled_from(["action.started", "reasoning.appended"])

numbers, met = count(), Counter()


def respond(request):
    messages = request.messages
    start = max(n for n, message in enumerate(messages) if message["role"] == "user")
    step = f"{topic_of(messages[start]['text'])}/{len(messages) - start}"
    chance = random.Random(step)
    if (len(messages) - start > 1 or step.startswith("call_")) and chance.random() < 0.7:
        return say("All done.", reasoning="Nothing is left.", delay=0.002)
    tools = chance.choices(["look", "save", "charge", "ask", *GATED], [2] * 5 + [1] * 3, k=3)
    if step.startswith("pay") and step.endswith("/1"):
        tools = ["charge", "refund", tools[0]]
    if step.startswith("later") and step.endswith("/1"):
        tools = [chance.choice(["credit", "transfer"]), *tools[:2]]
    wanted = [
        call("ask", question="Which?")
        if tool == "ask"
        else call(tool, tag=f"{step}/{n}", seconds=0.002)
        for n, tool in enumerate(tools[: chance.randint(1, 3)])
    ]
    reply = calls(*wanted, text=chance.choice(["", "Let me see."]), reasoning="Tools will do it.")
    return replace(reply, delay=0.002)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "a session is stuck"
        time.sleep(0.003)


def message(word="m", **options):
    return Message.from_text("tester", f"{word}{next(numbers)}", MessageOptions(**options))


def follow_up(session, when_busy, word="m"):
    said = message(word, when_busy=when_busy, answers=when_busy is None)
    send(project, FollowUp(session, session.continuation_token), said)


def give(approval, decision):
    """Decide as someone who has not approved yet. Where two must, an edit starts again."""
    approvers = [each["by"] for each in approval.approvers]
    caller = COLLEAGUE if TESTER.principal in approvers else TESTER
    edit = {"cents": 1000 + next(numbers)} if decision == "edit" else None
    verdict, seen = "approve" if edit else decision, approval.revision
    after = decide(caller, approval.session, approval.call_id, verdict, input=edit, revision=seen)
    enough = approval.count <= (1 if edit else len(approvers) + 1)
    assert after.decision == (verdict if enough or verdict == "deny" else "")


class Sessions(RuleBasedStateMachine):
    """Rules pick by remainder and have no preconditions, so timing cannot change what is drawn."""

    def __init__(self):
        super().__init__()
        self.ids, self.logs = [], {}

    def session(self, pick):
        return Session.objects.get(id=self.ids[pick % len(self.ids)])

    def pending(self, **filters):
        return Approval.objects.filter(session__in=self.ids, decision="", **filters).order_by("id")

    def pick_pending(self, pick, kind):
        if not self.pending(kind=kind):
            self.run(30)
        found = list(self.pending(kind=kind))
        return [found[pick % len(found)]] if found else []

    def run(self, passes):
        busy = Session.objects.filter(id__in=self.ids).exclude(status="waiting")
        node.commit_gate.passes = passes
        wait_until(lambda: node.commit_gate.passes <= 0 or not busy.exists())
        node.commit_gate.passes = 0

    @initialize(after=MID_STEP, passes=st.integers(0, 2), decision=DECISION)
    def begin(self, after, passes, decision):
        """Hypothesis leaves some rules out of each run, and every run should have these."""
        self.start(0)
        self.send_and_crash_in_mid_step(0, after, passes)
        self.decide(0, decision, passes)
        self.defer_and_crash(0, decision, passes)

    @rule(passes=PASSES)
    def start(self, passes):
        self.ids.append(send(project, Address(project.slug), message()).session_id)
        self.run(passes)

    @rule(pick=PICK, when_busy=st.sampled_from([None, "interrupt", "queue"]), passes=PASSES)
    def send(self, pick, when_busy, passes):
        session = self.session(pick)
        follow_up(session, when_busy)
        self.run(passes)

    @rule(pick=PICK)
    def stop(self, pick):
        session = self.session(pick)
        finished = list(session.turns.exclude(ended_at=None).values_list("uid", flat=True))
        earlier = self.pending(turn_uid__in=finished)
        before = list(earlier.all())
        stop(TESTER, session)
        assert list(earlier.all()) == before
        assert not session.turns.filter(ended_at=None, after_approval="")
        assert not self.pending(session=session, wait=True)

    @rule(pick=PICK)
    def stop_and_cancel_approvals(self, pick):
        stop(TESTER, self.session(pick), cancel_approvals=True)
        assert self.session(pick).waiting_for == "message"
        assert not self.pending(session=self.session(pick))

    @rule(pick=PICK, decision=DECISION, passes=PASSES)
    def decide(self, pick, decision, passes):
        for approval in self.pick_pending(pick, "approval"):
            give(approval, decision)
        self.run(passes)

    @rule(pick=PICK, passes=PASSES)
    def answer(self, pick, passes):
        for question in self.pick_pending(pick, "question"):
            answer(TESTER, question.session, question.call_id, message())
        self.run(passes)

    @rule(pick=PICK)
    def expire(self, pick):
        for approval in self.pick_pending(pick, "approval"):
            row = Approval.objects.filter(id=approval.id)
            row.update(expires_at=timezone.now())
            wait_until(row.filter(decision="expire").all().exists)

    @rule(passes=PASSES)
    def crash(self, passes):
        self.run(passes)
        node.crash()

    @rule(pick=PICK, after=MID_STEP, passes=st.integers(0, 2))
    def send_and_crash_in_mid_step(self, pick, after, passes):
        """Few turns are in the middle of a step by chance."""
        session = self.session(pick)
        follow_up(session, "interrupt", "pay")
        latest = session.events.order_by("-index").values_list("type", flat=True)
        while latest.first() not in (after, "session.waiting"):
            self.run(1)
        self.crash(passes)

    @rule(pick=PICK, decision=DECISION, passes=PASSES)
    def defer_and_crash(self, pick, decision, passes):
        """Leave one call with `wait=False` pending, and crash in the turn that another wakes."""
        follow_up(self.session(pick), "interrupt", "later")
        self.run(10**9)
        follow_up(self.session(pick), None, "later")
        self.run(10**9)
        for approval in self.pending(wait=False)[:1]:
            give(approval, decision)
        self.crash(passes)

    @rule(passes=PASSES)
    def lose_the_answer_to_a_commit(self, passes):
        node.commit_gate.lose_an_answer = True
        self.run(passes)

    @rule(pick=PICK, at=PICK, with_message=st.booleans())
    def fork(self, pick, at, with_message):
        source, first = self.session(pick), message() if with_message else None
        self.ids.append(fork(TESTER, source, at % source.next_index, first).session_id)

    @invariant()
    def each_log_only_grows_and_keeps_its_rules(self):
        for session_id in self.ids:
            records, before = read_records(session_id), self.logs.get(session_id, [])
            log = self.logs[session_id] = [json.loads(record.line()) for record in records]
            assert log[: len(before)] == before
            if len(log) > len(before):
                assert broken_rules(log) == [], log
                check_history(records)

    def teardown(self):
        """Whatever happened, answering what is asked brings every session to rest."""
        self.run(10**9)
        while waiting := self.pending().first():
            if waiting.kind == "question":
                answer(TESTER, waiting.session, waiting.call_id, message())
            else:
                give(waiting, "approve")
            self.run(10**9)
        self.each_log_only_grows_and_keeps_its_rules()
        rows = Session.objects.values_list("waiting_for", "queued", "claim")
        assert set(rows) <= {("message", 0, "")}
        failures = set(Turn.objects.values_list("failure", flat=True))
        assert failures <= {"", "interrupted", "crash_loop"}
        assert not Turn.objects.filter(ended_at=None)
        ledger = read_ledger(Path(os.environ["TILL_LEDGER"]))
        for log in self.logs.values():
            forks = [event["index"] for event in log if event["type"] == "session.forked"]
            check_effects(log[max(forks, default=0) :], ledger)
            for event in log:
                facts = (event["data"].get(name) for name in ("decision", "status", "reason"))
                met.update([event["type"], *filter(None, facts)])
            met.update(policies_met(log))


def policies_met(log):
    deferred = {event["data"]["callId"] for event in log if defers(event)}
    for data in select(log, "approval.resolved") + select(log, "action.result"):
        if data["callId"] in deferred:
            yield f"deferred {data.get('decision') or data['status']}"
        yield from ["edited"] * ("input" in data) + ["two people"] * ("earlierApprovers" in data)


def check_history(records):
    history = History()
    history.extend(records)
    if any(turn.calls for turn in history.open_turns.values()):
        return  # The model is not asked before they are closed.
    request = prompt_for(project, None).request
    request = replace(request, messages=[*history.messages, UserMessage("Next")])
    for wire, (exchange, model_id) in PROVIDERS.items():
        check_request(wire, exchange(Model(model_id), request, lambda part: None).body)


def check_effects(log, ledger):
    statuses = {result["callId"]: result["status"] for result in select(log, "action.result")}
    started = {start["callId"] for start in select(log, "action.started")}
    edits = {each["callId"]: each.get("input", {}) for each in select(log, "approval.resolved")}
    for action in (a for step in select(log, "actions.requested") for a in step["actions"]):
        if action["toolName"] != "ask":
            call_id, runs = action["callId"], ledger.get(action["input"]["tag"], [])
            assert set(runs) <= {call_id} & started
            assert runs or statuses[call_id] != "completed"
            cents = str(edits.get(call_id, {}).get("cents", ASKED_CENTS))
            assert set(ledger.get(f"{action['input']['tag']}:cents", ())) <= {cents}
            assert len(runs) <= 1 or action["toolName"] in ("look", "save")


def outcome_after(crashes):
    machine = Sessions()
    machine.start(0)
    for _ in range(crashes):
        machine.crash(0)
    machine.teardown()
    return Turn.objects.get(session=machine.ids[0]).failure


def expire_a_deferred_call():
    """Hypothesis draws on the source's constants, so any edit may leave this out of its runs."""
    machine = Sessions()
    machine.start(0)
    follow_up(machine.session(0), "interrupt", "later")
    machine.run(10**9)
    while machine.pending(kind="approval"):
        machine.expire(0)
    machine.teardown()


if __name__ == "__main__":
    with ScriptedModel(respond=respond) as model:
        os.environ.update(model.env)
        load_agents(background_loop())
        project, node = catalog.get("till").working(), PausableNode()
        assert (outcome_after(10), outcome_after(11)) == ("", "crash_loop")
        expire_a_deferred_call()
        run_state_machine_as_test(
            seed(3)(Sessions),
            settings=settings(
                max_examples=12,
                stateful_step_count=12,
                deadline=None,
                database=None,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            ),
        )
    print(json.dumps(met))
