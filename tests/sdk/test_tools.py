from datetime import UTC, datetime
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

from agentserve import Context, tool
from agentserve.sdk.tools.decorator import InvalidInput


@tool
def order(
    ctx: Context,
    item: "Item",
    count: Annotated[int, "How many."],
    title: str = Field("none", description="A label."),
    schema: Annotated[datetime | None, Field(strict=False)] = None,
    price: float = 1.0,
):
    """Order an item.

    It ships at once.

    Args:
        item: What to
            order.
    """
    return count


class Item(BaseModel, strict=True):
    title: str
    size: tuple[int, int] = (1, 1)


def test_a_tool_stays_callable_and_is_a_write_by_default():
    assert order(Context(), Item(title="a"), count=2) == 2
    assert (order.name, order.effect, order.timeout) == ("order", "write", 300)


def test_the_schema_comes_from_the_signature_and_docstring():
    assert order.description == "Order an item.\n\nIt ships at once."
    properties = order.schema["properties"]
    assert list(properties) == ["item", "count", "title", "schema", "price"]
    assert properties["item"]["description"] == "What to order."
    assert properties["count"] == {"type": "integer", "description": "How many."}
    assert properties["title"] == {"type": "string", "default": "none", "description": "A label."}
    assert order.schema["required"] == ["item", "count"]
    assert order.schema["additionalProperties"] is False
    assert "title" not in order.schema["$defs"]["Item"]
    assert order.schema["$defs"]["Item"]["properties"]["title"] == {"type": "string"}


def test_input_is_read_as_json_and_cleaned():
    input = {"item": {"title": "\0\ud800", "size": [2, 3]}, "count": 1}
    assert order.validate(input | {"schema": "2026-01-01T00:00Z"}) == {
        "item": Item(title="\ufffd\ufffd", size=(2, 3)),
        "count": 1,
        "title": "none",
        "schema": datetime(2026, 1, 1, tzinfo=UTC),
        "price": 1.0,
    }


def test_every_wrong_field_is_named():
    with pytest.raises(InvalidInput) as caught:
        order.validate({"item": {"title": 1}, "cuont": 1, "ctx": 1, "price": float("nan")})
    for part in ("item.title:", "count: Field required", "did you mean 'count'", "ctx:", "price:"):
        assert part in str(caught.value)


@pytest.mark.parametrize("input", ['{"count": ', None, [1]])
def test_input_that_is_not_an_object_is_refused(input):
    with pytest.raises(InvalidInput, match="JSON object"):
        order.validate(input)


def test_a_validator_that_crashes_refuses_the_input():
    @tool
    def pick(key: Annotated[str, AfterValidator(lambda key: {}[key])]): ...

    with pytest.raises(InvalidInput, match="KeyError"):
        pick.validate({"key": "a"})


def test_a_mutable_default_is_not_shared_between_calls():
    @tool
    def tag(tags: list[str] = []): ...  # noqa: B006

    tag.validate({})["tags"].append("a")
    assert tag.validate({}) == {"tags": []}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"need_approval": True}, "did you mean 'needs_approval'"),
        ({"needs_approval": "no"}, "True, False, an Approval or a function"),
        ({"effect": "delete"}, "'read' or 'write'"),
        ({"timeout": 0}, "greater than 0"),
        ({"approval_timeout": 1e30}, "less than"),
        ({"time_args": "since"}, "time_args"),
    ],
)
def test_a_wrong_option_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        tool(**options)
