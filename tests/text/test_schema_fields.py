from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel

from agentserve.text.schema_fields import UnreadableFields, fields_of, read_edits


class Refund(BaseModel):
    cents: int = 900
    rate: float = 0.5
    amount: Decimal = Decimal("9.10")
    tip: Decimal | None = Decimal(1)
    note: str = "one\r\ntwo\rthree"
    memo: str | None = "x"
    urgent: bool = False
    method: Literal["card", "cash"] | None = "card"
    items: list[str] = ["mug"]


FIELDS = fields_of(Refund.model_json_schema())
SHOWN = Refund().model_dump(mode="json")


def test_a_form_that_comes_back_untouched_changes_nothing():
    typed = {field.name: field.write(SHOWN[field.name]) for field in FIELDS}
    typed |= {"note": "one\r\ntwo\r\nthree", "items": typed["items"].replace("\n", "\r\n")}

    assert read_edits(FIELDS, SHOWN, typed) == read_edits(FIELDS, SHOWN, {}) == {}


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("cents", " 500 ", 500),
        ("cents", "500.00", 500),
        ("cents", str(2**63 + 1), 2**63 + 1),
        ("rate", ".25", 0.25),
        ("amount", "12345678901234567.10", "12345678901234567.10"),
        ("tip", "", None),
        ("note", "12\r\n", "12\n"),
        ("note", "", ""),
        ("memo", "", None),
        ("urgent", "true", True),
        ("method", '"cash"', "cash"),
        ("method", "", None),
        ("items", '["cup"]', ["cup"]),
    ],
)
def test_typed_text_becomes_a_value_of_the_field_s_type(name, typed, value):
    edits = read_edits(FIELDS, SHOWN, {name: typed})

    assert edits == {name: value} and type(edits[name]) is type(value)


@pytest.mark.parametrize(
    ("name", "typed", "problem"),
    [
        ("cents", "5.5", "whole number"),
        ("cents", "1,000", "no separators"),
        ("cents", "", "Enter a value"),
        ("rate", "nan", "Enter a number"),
        ("rate", "1e999", "Enter a number"),
        ("amount", "5,00", "Enter a number"),
        ("items", "[NaN]", "valid JSON"),
        pytest.param("items", "[" * 100_000, "too deeply", id="deep"),
    ],
)
def test_text_that_is_no_such_value_is_refused_by_the_field_s_name(name, typed, problem):
    with pytest.raises(UnreadableFields, match=f"^{name}: .*{problem}"):
        read_edits(FIELDS, SHOWN, {name: typed})
