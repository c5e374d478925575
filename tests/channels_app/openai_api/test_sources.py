"""Neither API has a field for a passage with no address, so sources are listed in words."""

import json

from agentserve.sdk.events import Citation, MessageAppended, TurnCompleted, Usage
from channels_app.protocols.openai.completion_chunks import CompletionChunks
from channels_app.protocols.openai.response_events import ResponseEvents

CITED = Citation(number=3, source="terms.pdf", title="![Returns](x)\nRules", page=2, text="...")
END = TurnCompleted(result="Yes [3].", output=None, usage=Usage(), cost_usd=0, citations=[CITED])
WHOLE = "Yes [3].\n\nSources:\n- [3] \\!\\[Returns\\]\\(x\\) Rules (terms.pdf, page 2)"


def test_a_completion_lists_its_sources_as_plain_text():
    chunks = CompletionChunks("id", "desk", "", shows_usage=False, is_json=False, is_parsed=False)
    assert json.loads(chunks.whole(END).content)["choices"][0]["message"]["content"] == WHOLE


def test_a_response_lists_its_sources_as_plain_text():
    events = ResponseEvents({"id": "resp_1"}, "", is_json=False, shows_usage=False, inputs={})
    list(events.event(MessageAppended(message_id="msg_1", delta=END.result)))
    output = json.loads(events.whole(END).content)["output"]
    assert "".join(item["content"][0]["text"] for item in output) == WHOLE
