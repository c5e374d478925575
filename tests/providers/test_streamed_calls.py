"""Holds the readers to the rules in `agentserve.providers.wire.streamed_calls`."""

import json
import random
from dataclasses import dataclass

import pytest

from agentserve.providers.types import Request, ToolSpec
from agentserve.providers.wire.chat_completions import ChatExchange
from agentserve.sdk.agent import Model
from tests.providers.conversation import MODELS
from tests.providers.test_servers import piece

ORDER = '{"order":"A1"}'
NAMES = ["refund", "read", "read_file"]
VALUES = ["A1", "}{", '{"n": 1}', "😀 \\", {"deep": {}}, [{}, {"n": 1}], 0, None]


@dataclass
class StreamStyle:
    """How one server labels, splits and repeats."""

    index: str
    id: str
    later: tuple[str, ...]  # The labels that it puts on a call's later fragments.
    sending: str
    interleaves: bool

    @classmethod
    def drawn(cls, draw):
        index = draw.choice(["own", "zero", "none"])
        id = draw.choice(["own", "same", "blank", "none"])
        later = tuple(label for label in ("index", "id", "name") if draw.random() < 0.5)
        traceable = (index == "own" and "index" in later) or (id == "own" and "id" in later)
        return cls(index, id, later, draw.choice(list(SENDINGS)), traceable and draw.random() < 0.5)

    def fragments(self, draw, number, name, arguments):
        labels = {
            "index": {"own": number, "zero": 0}.get(self.index),
            "id": {"own": f"id{number}", "same": "id", "blank": ""}.get(self.id),
            "name": name,
        }
        first, *rest = [""] * draw.randrange(2) + SENDINGS[self.sending](draw, arguments)
        later = {label: labels[label] for label in self.later}
        return [piece(first, **labels), *(piece(text, **later) for text in rest)]


def split(draw, text):
    cuts = sorted(draw.choices(range(len(text) + 1), k=draw.randrange(5)))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def snapshots(draw, text):
    return [text[:end] for end in sorted(draw.choices(range(1, len(text) + 1), k=3))] + [text]


SENDINGS = {
    "split": split,
    "as an object": lambda draw, text: [json.loads(text)],
    "three times": lambda draw, text: [text] * 3,
    "split twice": lambda draw, text: split(draw, text) + split(draw, text),
    "split, then whole": lambda draw, text: [*split(draw, text), text],
    "after a placeholder": lambda draw, text: ["{}", *split(draw, text)],
    "before a placeholder": lambda draw, text: [*split(draw, text), "{}"],
    "all so far": snapshots,
}


def read(deltas, reason="tool_calls"):
    request = Request("", [], [ToolSpec(name, "", {}) for name in NAMES])
    exchange = ChatExchange(Model("chat:m"), request, lambda part: None)
    for delta in deltas:
        exchange.read(json.dumps({"choices": [{"delta": delta}]}))
    exchange.read(json.dumps({"choices": [{"finish_reason": reason}]}))
    return [(call.tool_name, call.input) for call in exchange.reply().calls]


def drawn_reply(draw):
    style = StreamStyle.drawn(draw)
    labelled = "own" in (style.index, style.id)
    # Calls that no label tells apart differ in their arguments, or nothing could.
    meant = [
        (draw.choice(NAMES), {"n": 0 if labelled else number, "value": draw.choice(VALUES)})
        for number in range(draw.randint(1, 4))
    ]
    if labelled and draw.random() < 0.5:
        meant.insert(draw.randrange(len(meant)), draw.choice([meant[0], ("read", {})]))
    if style.sending == "all so far" and not labelled:
        del meant[1:]
    streams = [
        style.fragments(draw, number, name, json.dumps(input))
        for number, (name, input) in enumerate(meant)
    ]
    deltas = [stream.pop(0) for stream in streams] if style.interleaves else []
    while streams := [stream for stream in streams if stream]:
        deltas.append((draw.choice(streams) if style.interleaves else streams[0]).pop(0))
    return style, meant, deltas


def test_the_calls_that_were_meant_are_read_however_a_server_streams_them():
    for seed in range(3000):
        style, meant, deltas = drawn_reply(random.Random(seed))
        assert read(deltas) == meant, (seed, style, deltas)


def test_no_call_is_read_from_a_stream_that_was_cut_off_anywhere():
    for seed in range(300):
        _, _, deltas = drawn_reply(draw := random.Random(seed))
        assert read(deltas[: draw.randint(1, len(deltas))], "length") == []


HEAD = {"name": "refund", "id": "a", "index": 0}
ONE_CALL = {
    "sent three times": [piece(ORDER, **HEAD)] * 3,
    "placeholder first": [piece("{}", **HEAD), piece(ORDER, index=0)],
    "respaced": [piece(ORDER, **HEAD), piece('{"order": "A1"}', **HEAD)],
    "encoded twice": [piece(json.dumps(ORDER), **HEAD)],
    "a new id each time": [piece(ORDER[:5], **HEAD), piece(ORDER[5:], "refund", id="b", index=0)],
    "a new index each time": [
        piece(ORDER[:5], **HEAD),
        piece(ORDER[5:], "refund", id="a", index=1),
    ],
    "id late": [piece("", "refund", index=0), piece(ORDER, id="a", index=0)],
    "name late": [piece(ORDER, id="a", index=0), piece("", "refund", index=0)],
    "name in pieces": [piece("", "ref", id="a", index=0), piece(ORDER, "und", index=0)],
    "an empty fragment last": [piece(ORDER, **HEAD), piece("", index=1)],
}


@pytest.mark.parametrize("quirk", ONE_CALL)
def test_one_call_is_read_once(quirk):
    assert read(ONE_CALL[quirk]) == [("refund", {"order": "A1"})]


def test_arguments_that_grow_under_one_id_are_one_call():
    deltas = [piece(ORDER, **HEAD), piece('{"order":"A1","cents":5}', **HEAD)]
    assert read(deltas) == [("refund", {"order": "A1", "cents": 5})]


def test_broken_arguments_after_a_placeholder_do_not_become_the_defaults():
    [(_, input)] = read([piece("{}", **HEAD), piece('{"order":', index=0)])
    assert input == '{}{"order":'


def test_a_call_without_a_name_borrows_none():
    deltas = [piece(ORDER, **HEAD), piece('{"order":"B2"}', id="b", index=1)]
    assert [name for name, _ in read(deltas)] == ["refund", ""]


def test_a_responses_item_that_is_sent_again_is_one_call(talk, verbatim):
    item = {"type": "function_call", "id": "fc", "call_id": "c", "name": "refund"}
    delta = {"type": "response.function_call_arguments.delta", "item_id": "fc", "delta": ORDER}
    for before, sent in [([], ["{}", ORDER, ORDER]), ([delta], [""])]:
        done = [
            {"type": "response.output_item.done", "item": item | {"arguments": a}} for a in sent
        ]
        verbatim.add_events(*before, *done, {"type": "response.completed", "response": {}})
        reply = talk(MODELS["responses"], verbatim.env).send()
        assert [call.input for call in reply.calls] == [{"order": "A1"}]


def test_anthropic_blocks_are_told_apart_by_id_and_their_arguments_read_once(talk, verbatim):
    def block(id, name, *pieces):
        start = {"type": "tool_use", "id": id, "name": name, "input": {}}
        yield {"type": "content_block_start", "index": 0, "content_block": start}
        for text in pieces:
            delta = {"type": "input_json_delta", "partial_json": text}
            yield {"type": "content_block_delta", "index": 0, "delta": delta}

    events = [*block("a", "read", "{}", ORDER), *block("a", "read", ORDER), *block("b", "refund")]
    verbatim.add_events(*events, {"type": "message_stop"})
    reply = talk(MODELS["anthropic"], verbatim.env).send()
    read_calls = [(call.tool_name, call.input) for call in reply.calls]
    assert read_calls == [("read", {"order": "A1"}), ("refund", {})]
