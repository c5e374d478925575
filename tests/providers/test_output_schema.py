from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field, create_model

from agentserve.testing import say


class Sun(BaseModel):
    kind: Literal["sun"]


class Rain(BaseModel):
    kind: Literal["rain"]


class Report(BaseModel):
    minimum: Annotated[int, Field(ge=-90, description="Celsius.")]
    sky: Annotated[Sun | Rain, Field(discriminator="kind")]
    notes: list[str] | None = None


class Tree(BaseModel):
    children: list["Tree"]


def sent_format(request):
    body = request.body
    if request.format == "chat":
        return body["response_format"]["json_schema"]
    return body.get("text" if request.format == "responses" else "output_config", {}).get("format")


def test_a_chat_server_with_tools_is_shown_the_schema_and_not_bound_by_it(talk, scripted):
    conversation = talk("chat:qwen3")
    conversation.output_schema = Report.model_json_schema()
    scripted.add(say("{}"))
    conversation.send()
    [request] = scripted.requests
    assert "response_format" not in request.body and request.tools == ["weather"]
    assert "Celsius." in request.instructions


@pytest.fixture
def conversation(conversation):
    """Chat Completions enforces a schema only without tools."""
    if conversation.model.provider == "chat":
        conversation.tools = []
    return conversation


def test_the_schema_is_enforced_beside_the_tools(conversation, scripted):
    conversation.output_schema = Report.model_json_schema()
    scripted.add(say("{}"))
    conversation.send()
    [request] = scripted.requests
    sent = sent_format(request)
    assert sent.get("strict", True)
    assert sent["schema"]["required"] == ["minimum", "sky", "notes"]
    assert sent["schema"]["properties"]["minimum"]["description"] == 'Celsius. {"minimum": -90}'
    assert len(sent["schema"]["properties"]["sky"]["anyOf"]) == 2
    assert request.tools == ([] if request.format == "chat" else ["weather"])
    assert conversation.output_schema == Report.model_json_schema()


@pytest.mark.parametrize("kind", [dict[str, int], Any, tuple[int, str], Tree])
def test_a_schema_that_cannot_be_enforced_is_still_shown(conversation, scripted, kind):
    schema = create_model("Loose", value=(kind, ...)).model_json_schema()
    conversation.output_schema = schema
    scripted.add(say("{}"))
    conversation.send()
    [request] = scripted.requests
    if request.format == "anthropic":
        assert sent_format(request) is None
        assert '"Loose"' in request.instructions
    else:
        assert (sent_format(request)["schema"], sent_format(request)["strict"]) == (schema, False)
