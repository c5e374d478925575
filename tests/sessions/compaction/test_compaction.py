import json
import threading

import pytest

from agentserve.testing import call, calls, fail, fail_midway, say
from tests.servers import data
from tests.sessions.compaction.small_window_model import (
    WINDOW,
    compactions,
    note,
    send,
    talk_until_asked_to_summarise,
    talk_until_compacted,
)
from tests.sessions.scripted_agents import field, parked, replies, settled

WIRES = ("chat", "responses", "anthropic")


def pages(number, reasoning=None):
    return calls(*(call("page", name=f"{number}{x}") for x in "ab"), reasoning=reasoning)


def failures(events):
    return field(events, "turn.failed", "code")


def assert_every_request_can_be_rebuilt(chat, reader):
    kinds = ("message.completed", "compaction.completed")
    answers = [e for e in chat.events() if e["type"] in kinds and e["data"]["model"]]
    for event, request in zip(answers, reader.answered, strict=True):
        rebuilt = chat.get(f"/events/{event['index']}/request")
        assert rebuilt["instructions"].strip() == request.instructions.strip()
        assert [(m["role"], m["text"]) for m in rebuilt["messages"]] == [
            (m["role"], m["text"]) for m in request.messages
        ]


@pytest.mark.parametrize("wire", WIRES)
def test_a_conversation_is_summarised_before_its_window_fills(reader_site, reader, wire):
    reader.steps += [say("Noted.", reasoning="Hm.")] * 20
    reader.summaries += [say("First gist."), say("Second gist.")]
    chat, events = talk_until_compacted(reader_site.agent(wire), times=2)

    assert (reader.model.overflows, failures(events)) == ([], [])
    first, second = (r.messages[0]["text"] for r in reader.answered if r.wants_summary)
    assert note(0) in first and "First gist." in second and "Note 0." not in second
    done, sent = compactions(events)[-1], " ".join(reader.last_texts)
    assert (done["summary"], done["reason"], done["shortened"]) == ("Second gist.", "window", 0)
    assert done["tokensAfter"] < WINDOW / 2 < done["tokensBefore"]
    assert "Second gist." in sent and "First gist." not in sent
    for said in (event for event in events if event["type"] == "message.received"):
        assert (said["data"]["text"] in sent) == (said["index"] > done["throughIndex"])
    assert_every_request_can_be_rebuilt(chat, reader)


@pytest.mark.parametrize("reasoning", [None, "Pondering"])
@pytest.mark.parametrize("wire", WIRES)
def test_one_long_turn_is_compacted_between_its_steps(reader_site, reader, wire, reasoning):
    reader.steps += [pages(n, reasoning and f"{reasoning} {n}.") for n in range(14)]
    chat = reader_site.agent(wire).start("Read every page.")
    events = settled(chat)

    assert replies(events) == ["Noted."] and reader.model.overflows == []
    assert len(compactions(events)) >= 2
    steps = [request for request in reader.answered if not request.wants_summary]
    for number, request in enumerate(steps[1:]):
        sent = json.dumps(request.messages)
        assert "Read every page." in sent and f"end of {number}a" in sent
    for before, after in zip(reader.answered, reader.answered[1:], strict=False):
        if before.wants_summary:
            assert "Pondering" not in json.dumps(after.body)
    if reasoning and wire == "anthropic":
        assert all("thinking" in request.body for request in steps)
    assert_every_request_can_be_rebuilt(chat, reader)


@pytest.mark.parametrize("wire", WIRES)
def test_with_no_known_window_an_overflow_is_answered_by_compacting(reader_site, reader, wire):
    chat, events = talk_until_compacted(reader_site.agent(f"unknown-{wire}"))

    assert len(reader.model.overflows) == 1 and failures(events) == []
    assert [(c["reason"], c["summary"]) for c in compactions(events)] == [("overflow", "The gist.")]
    assert all(f"Note {n}." in reader.answered[-2].messages[0]["text"] for n in range(5))
    assert_every_request_can_be_rebuilt(chat, reader)


def test_an_overflow_inside_a_stream_withdraws_its_text(reader_site, reader):
    chat = reader_site.agent("chat").start(note(0))
    settled(chat)
    reader.steps.append(fail_midway("Half", code="context_length_exceeded"))
    events = send(chat, "More")
    assert replies(events) == ["Noted."] * 2 and len(data(events, "message.discarded")) == 1


def test_the_providers_count_decides_and_the_window_comes_from_the_price_list(reader_site, reader):
    reader.steps += [say("Hi", usage={"input_tokens": tokens}) for tokens in (6000, 7000)]
    chat = reader_site.agent("listed").start("One")  # gpt-4 has 8,192 tokens.
    settled(chat)
    assert compactions(send(chat, "Two")) == []
    assert field(send(chat, "Three"), "compaction.completed", "reason") == ["window"]


def test_a_history_far_over_the_window_is_summarised_from_a_bounded_input(reader_site, reader):
    reader.model.context_window = None  # So the usage is far too low, too.
    chat = reader_site.agent("unknown-responses").start(note(0))
    for number in range(1, 12):
        chat.settle()
        chat.send(note(number) * 2)
    chat.settle()
    reader.model.context_window = WINDOW
    events = send(chat, "And now?")

    assert failures(events) == [] and reader.last_texts[-1] == "And now?"
    assert compactions(events)[0]["summary"] == "The gist."
    read = next(request for request in reader.answered if request.wants_summary)
    assert all(f"Note {number}." in read.messages[0]["text"] for number in range(8))


@pytest.mark.parametrize(
    "answer",
    [fail(400, "No."), say(" "), say("I won't.", finish="refusal"), say("The", finish="length")],
)
def test_without_a_summary_an_excerpt_stands_in(reader_site, reader, answer):
    reader.summaries.append(answer)
    _, events = talk_until_compacted(reader_site.agent("chat"))

    [done] = compactions(events)
    assert done["model"] is None and failures(events) == []
    assert "Note 3." in done["summary"] and done["summary"] in reader.last_texts[0]


@pytest.mark.parametrize(
    "refusal",
    [
        fail(400, "prompt too long; exceeded max context length by 9 tokens"),
        fail(429, "Request too large for m on tokens per min (TPM): Limit 900, Requested 990."),
    ],
)
def test_another_servers_overflow_is_compacted_and_the_turn_goes_on(reader_site, reader, refusal):
    reader.steps.extend([say("One."), say("Two."), refusal])
    chat = reader_site.agent("unknown-chat").start(note(0))
    settled(chat)
    send(chat, note(1))
    events = send(chat, note(2))
    assert failures(events) == [] and [c["reason"] for c in compactions(events)] == ["overflow"]


def test_an_outage_puts_the_summary_off_while_the_request_still_fits(reader_site, reader):
    reader.steps.append(say("Hi", usage={"input_tokens": 1700}))
    reader.summaries.append(fail(402, "No credit."))
    chat = reader_site.agent("chat").start(note(0))
    settled(chat)
    events = send(chat, "Two")
    assert not reader.summaries and compactions(events) == []
    assert reader.last_texts == [note(0), "Hi", "Two"]


@pytest.mark.parametrize("slug", ["chat", "wordy", "unknown-responses", "unknown-anthropic"])
def test_a_message_larger_than_the_window_keeps_its_start_and_end(reader_site, reader, slug):
    message = "Look: " + "語a " * 30_000 + "What is it?"
    chat = reader_site.agent(slug).start(message)
    events = settled(chat)

    [sent] = reader.last_texts
    assert sent.startswith("Look: ") and sent.endswith("What is it?")
    start, gap, end = sent.split("\n")
    assert int(gap.split()[1]) == len(message) - len(start + end)
    assert field(events, "message.received", "text") == [message]
    assert (compactions(events)[-1]["shortened"], replies(events)) == (1, ["Noted."])
    assert replies(send(chat, "Next")) == ["Noted."] * 2


def test_a_result_larger_than_the_window_is_cut_and_its_small_sibling_is_not(reader_site, reader):
    reader.steps.append(calls(call("page", name="big", words=9000), call("page", name="small")))
    events = settled(reader_site.agent("chat").start("Read both."))

    big, small = reader.last_texts[-2:]
    assert "left out to fit the context window" in big and big.endswith("end of big")
    assert small in field(events, "action.result", "output") and replies(events) == ["Noted."]


def test_calls_that_alone_fill_the_window_go_into_the_summary(reader_site, reader):
    reader.steps.append(call("page", name="x", words=0, word="y" * 20_000))
    events = settled(reader_site.agent("chat").start("Read it."))
    [sent] = reader.last_texts
    assert "The gist." in sent and "Read it." in sent and replies(events) == ["Noted."]


@pytest.mark.parametrize("slug", ["unknown-chat", "unknown-responses"])
def test_a_prompt_that_cannot_fit_fails_the_turn_and_leaves_the_session_whole(
    reader_site, reader, slug
):
    chat = reader_site.agent(slug).start("Remember 42.")
    settled(chat)
    reader.model.context_window = 100
    [failure] = data(send(chat, "Two"), "turn.failed")
    assert failure["code"] == "context_overflow" and "instructions and tools" in failure["message"]
    reader.model.context_window = WINDOW
    assert len(replies(send(chat, "Three"))) == 2 and "Remember 42." in reader.last_texts[0]


def test_a_summary_is_paid_for_and_counts_towards_the_limit(reader_site, reader):
    reader.summaries.append(say("Gist.", usage={"input_tokens": 100_000, "output_tokens": 10}))
    chat, events = talk_until_compacted(reader_site.agent("thrifty"))

    [done], last = compactions(events), data(events, "message.completed")[-1]
    assert done["costUsd"] > 0.1
    end, cost = data(events, "turn.completed")[-1], chat.get("/cost")
    assert end["costUsd"] == pytest.approx(done["costUsd"] + last["costUsd"])
    assert end["usage"]["inputTokens"] == 100_000 + last["usage"]["inputTokens"]
    assert cost["costUsd"] == pytest.approx(sum(field(events, "turn.completed", "costUsd")))

    reader.summaries.append(say("Gist.", usage={"input_tokens": 1_000_000}))
    assert failures(send(chat, note(0) * 9)) == ["cost_limit"]
    assert replies(settled(chat.fork(len(events) - 1, message="Free again?")))[-1] == "Noted."


def test_a_fork_has_the_conversation_as_it_was_at_its_index(reader_site, reader):
    chat, events = talk_until_compacted(reader_site.agent("anthropic"))
    at = next(e["index"] for e in events if e["type"] == "compaction.completed")
    whole = reader.last_texts

    settled(chat.fork(at, message="After"))
    assert reader.last_texts == [*whole, "After"]
    settled(chat.fork(compactions(events)[0]["throughIndex"], message="Before"))
    assert reader.last_texts[0] == note(0)


def test_a_stop_during_the_summary_leaves_the_history_as_it_was(reader_site, reader):
    reader.summaries.append(say("Never finished", hold=threading.Event()))
    chat = talk_until_asked_to_summarise(reader_site.agent("chat"), reader)
    chat.post("/stop")
    assert compactions(settled(chat)) == []
    assert field(send(chat, "Go on"), "compaction.completed", "summary") == ["The gist."]


def test_a_crash_during_the_summary_repeats_only_the_summary(reader_site, reader):
    reader.summaries.append(say("Never finished", hold=threading.Event()))
    chat = talk_until_asked_to_summarise(reader_site.agent("chat"), reader)
    reader_site.kill()
    reader_site.start()
    events = settled(chat)

    assert field(events, "compaction.completed", "summary") == ["The gist."]
    assert reader.model.requests[-2].body == reader.model.requests[-3].body
    assert failures(events) == [] and "Never" not in json.dumps(events)


def test_after_a_restart_a_parked_turn_goes_on_from_the_last_compaction(reader_site, reader):
    chat, events = talk_until_compacted(reader_site.agent("anthropic"))
    early, release = len(events), threading.Event()
    reader.steps += [*(pages(n, "Hm.") for n in range(5)), calls(call("publish"), reasoning="So.")]
    reader.summaries.append(say("Later gist.", hold=release))
    chat.send("Read, then publish.")
    chat.wait_for("turn.progress", 2)
    chat.send("Queued meanwhile", whenBusy="queue")
    release.set()
    [call_id] = parked(chat)
    before = reader.model.requests[-1]

    reader_site.kill()
    # Events that cannot be parsed show that nothing reads them. New instructions wait for a turn.
    spoil = f"Event.objects.filter(session_id={chat.id!r}, index__lt={early}).update(data='{{}}')"
    reader_site.run_python(f"from sessions.models import Event; {spoil}")
    (reader_site.path / "anthropic" / "agent" / "instructions.md").write_text("You read with care.")
    reader_site.start()
    chat.decide(call_id, "approve")
    chat.wait_for("turn.completed", len(data(events, "turn.completed")) + 2)

    resumed, queued = [r for r in reader.answered if not r.wants_summary][-2:]
    assert resumed.messages[:-2] == before.messages and resumed.messages[-1]["text"] == "published"
    assert resumed.instructions == before.instructions and '"So."' in json.dumps(resumed.body)
    assert queued.instructions == "You read with care." and '"So."' not in json.dumps(queued.body)
    assert queued.messages[-1]["text"] == "Queued meanwhile"


def test_a_request_that_did_not_wait_is_decided_after_its_turn_was_summarised(reader_site, reader):
    reader.steps += [call("publish")]
    chat, events = talk_until_compacted(reader_site.agent("deferring"), times=2)
    [call_id] = field(events, "approval.requested", "callId")
    assert call_id not in " ".join(reader.last_texts)
    reader_site.kill()
    reader_site.start()

    chat.decide(call_id, "approve").raise_for_status()
    events = settled(chat)

    assert (field(events, "action.result", "output"), failures(events)) == (["published"], [])
    assert '"tool": "publish"' in reader.last_texts[-1] and "published" in reader.last_texts[-1]
    assert_every_request_can_be_rebuilt(chat, reader)
