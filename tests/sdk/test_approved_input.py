"""What an approver is shown of a call, and what the tool then gets."""

import json
import math
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from types import SimpleNamespace
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, AliasChoices, BaseModel, Field, SecretStr

from agentserve import tool
from agentserve.harness.calls.approved_input import approved_arguments, to_show
from agentserve.harness.mcp_client.tools import RemoteTool
from agentserve.masking import maskers
from agentserve.sdk.tools.decorator import InvalidInput


def ask(asked, input):
    """The arguments at the time of asking, and what the log then holds."""
    arguments = asked.validate(input)
    return arguments, json.loads(json.dumps(to_show(asked, input, arguments), allow_nan=False))


class Line(BaseModel):
    cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)] = Field(alias="dollars")
    reference: UUID = Field(default_factory=uuid4, validation_alias=AliasChoices("ref", "r"))
    account: str = Field("main", exclude=True, serialization_alias="elsewhere")


@dataclass
class Route:
    via: set[str]
    trace: UUID = field(default_factory=uuid4)


@tool
def transfer(
    lines: list[Line],
    route: Route,
    sender: Annotated[str, Field(validation_alias="from")] = "us",
    key: UUID = Field(default_factory=uuid4),  # noqa: B008
    day: date = date(2030, 1, 2),
    fee: Decimal = Decimal("0.10"),
    most: float = math.inf,
    note: str = None,  # noqa: RUF013
    password: SecretStr = SecretStr("hunter2"),  # noqa: B008
): ...


def test_every_default_is_shown_and_each_factorys_value_is_the_one_that_runs():
    given = {
        "lines": [{"dollars": 5}, {"dollars": 6, "r": str(uuid4())}],
        "route": {"via": ["b", "a"]},
    }
    asked, shown = ask(transfer, given)

    assert shown == {
        "lines": [
            {"dollars": 500, "ref": str(asked["lines"][0].reference), "account": "main"},
            {"dollars": 600, "r": given["lines"][1]["r"], "account": "main"},
        ],
        "route": {"via": ["a", "b"], "trace": str(asked["route"].trace)},
        "from": "us",
        "key": str(asked["key"]),
        "day": "2030-01-02",
        "fee": "0.10",
        "most": "Infinity",
        "note": None,
        "password": "<SecretStr>",
    }
    _, running = approved_arguments(transfer, given, shown)
    assert running["route"] == asked["route"]
    assert [dict(line) for line in running["lines"]] == [dict(line) for line in asked["lines"]]
    assert running | {"lines": None} == asked | {"lines": None}
    assert "account" not in running["lines"][0].model_fields_set


def paying(default):
    @tool
    def pay(cents: int = default): ...

    return pay


def test_a_default_that_changes_while_the_call_waits_runs_as_it_was_shown():
    _, shown = ask(paying(5), {})
    assert approved_arguments(paying(99900), {}, shown)[1] == shown == {"cents": 5}


@tool
def gains_a_parameter(cents: int = 5, to: str = "somebody"): ...


@tool
def loses_its_parameter(): ...


@tool
def gains_a_validator(cents: Annotated[int, AfterValidator(lambda n: n * 100)] = 6): ...


@pytest.mark.parametrize("changed", [gains_a_parameter, loses_its_parameter, gains_a_validator])
def test_a_call_that_cannot_run_as_it_was_shown_does_not_run(changed):
    with pytest.raises(InvalidInput, match="input that was approved"):
        approved_arguments(changed, {}, {"cents": 5})


def test_a_secret_default_is_masked_and_its_mask_never_runs():
    def signing(default):
        @tool
        def sign(key: str = default): ...

        return sign

    with maskers.using(maskers.Masker()):
        maskers.current().register("SIGNING_KEY", "the-signing-key")
        _, shown = ask(signing("the-signing-key"), {})
        assert shown == {"key": "[secret SIGNING_KEY]"}
        assert approved_arguments(signing("the-signing-key"), {}, shown)[1]["key"][0] == "t"
        with pytest.raises(InvalidInput):
            approved_arguments(signing("another"), {}, shown)


def test_an_mcp_tools_defaults_are_shown_and_sent():
    line = {"type": "object", "properties": {"cents": {"type": "integer", "default": 99900}}}
    properties = {"lines": {"type": "array", "items": line}, "note": {"default": None}}
    remote = RemoteTool.__new__(RemoteTool)
    remote.listed = SimpleNamespace(schema={"type": "object", "properties": properties})

    _, shown = ask(remote, {"lines": [{}]})
    assert shown == {"lines": [{"cents": 99900}]}
    line["properties"]["cents"]["default"] = 1
    assert approved_arguments(remote, {"lines": [{}]}, shown)[1] == {"input": shown}
