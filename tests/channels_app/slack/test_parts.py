"""Parts of the channel against the stand-in, with no server, so that each step is ours."""

import asyncio

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from agentserve.config import get_config
from agentserve.integrations.slack.api import Api
from agentserve.integrations.slack.text import (
    MAX_CHARS,
    escape,
    neutralize_mentions,
    settled,
    split,
)
from channels_app.slack import replies
from channels_app.slack.socket import NotStored, stay_connected
from channels_app.slack.threads import Thread
from tests.channels_app.slack.web_api import ANN, GENERAL, NOTIFYING, TEAM
from tests.servers import eventually

BITS = ["<", "!", "@", ">", "channel", "here", "U1", " ", "\n", "&", "語", "```", "<!--", "|"]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@example("語@channel語")
@given(st.lists(st.sampled_from(BITS), max_size=12).map("".join))
def test_no_text_notifies_anyone_however_it_is_cut(text):
    assert not NOTIFYING.search(escape(text)) and not NOTIFYING.search(neutralize_mentions(text))
    for end in range(len(text)):
        assert neutralize_mentions(text).startswith(neutralize_mentions(settled(text[:end])))


def test_code_and_addresses_are_left_as_they_are():
    text = "`a < b && c` <!DOCTYPE html> <!-- note --> ann@here.test"
    assert neutralize_mentions(text) == text


@pytest.mark.parametrize("unit", ["word ", "&", "語", "line\n\n"])
def test_a_split_loses_nothing_and_each_piece_fits(unit):
    pieces = split(text := unit * 5000)
    assert "".join(pieces) == text and max(len(escape(each)) for each in pieces) <= MAX_CHARS


class FakeKv(dict):
    async def get(self, key):
        return super().get(key)

    async def set(self, key, value, **_):
        self[key] = value


@pytest.fixture
def app(workspace, monkeypatch):
    app = workspace.neighbour()
    monkeypatch.setattr(get_config(), "slack_api_url", app.url)
    for name, value in app.env.items():
        monkeypatch.setenv(name, value)
    return app


def test_an_envelope_is_acknowledged_only_once_it_is_stored(app):
    envelope_id, acknowledged_before = app.event({"type": "message"}, wait=False), []

    async def store(kind, payload):
        acknowledged_before.append(envelope_id in app.acknowledged)
        if len(acknowledged_before) == 1:
            raise NotStored

    async def listen():
        task = asyncio.create_task(stay_connected(Api(app.app_token), store, lambda *_: None))
        await asyncio.to_thread(eventually, lambda: envelope_id in app.acknowledged)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(listen())
    assert acknowledged_before[:2] == [False, False]


@pytest.mark.parametrize("cause", ["closed by Slack", "old", "full"])
def test_a_growing_reply_moves_on_to_a_new_message(app, monkeypatch, cause):
    root = app.api.add(GENERAL, ANN, "Tell me")
    words = ["one ", "two ", "three " * (700 if cause == "full" else 1), "four ", "five."]

    async def stream():
        reply = replies.SlackReply(Thread(Api(app.bot_token), FakeKv(), GENERAL, root.ts), "msg_1")
        for count in range(1, 5):
            with monkeypatch.context() as patch:
                if count == 3 and cause == "old":
                    patch.setattr(replies, "ROTATE_SECONDS", 0)
                if count == 3 and cause == "closed by Slack":
                    app.expire_streams()
                await reply.grow("".join(words[:count]), ANN, TEAM)
        assert [message.streaming for message in app.replies(root)] == [False, True]
        await reply.finish("".join(words))

    asyncio.run(stream())
    assert "".join(app.shown(root)) == "".join(words) and len(app.shown(root)) == 2
    assert app.shown(root)[0].startswith("one two ") and app.mistakes == []
