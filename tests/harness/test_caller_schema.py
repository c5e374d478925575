"""A request's own JSON Schema is a stranger's, so it must not hold the server."""

import pytest

from agentserve.harness import caller_schema
from agentserve.harness.caller_schema import CallerSchema, usable_schema


def doubling(levels):
    parts = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {"$ref": "#/$defs/d0", "$defs": parts | {f"d{levels}": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("schema", "why"),
    [
        ({"type": "thing"}, "no JSON Schema, at type"),
        ({"items": {"$ref": "https://shop.example/a.json"}}, "names nothing"),
        ({"properties": {"a": {"patternProperties": {"a": {}}}}}, "patternProperties"),
        ({"description": "x" * 50_001}, "50,000 characters"),
        (doubling(18), "too large or too deep"),
    ],
)
def test_an_unusable_schema_is_refused_with_its_cause(schema, why):
    with pytest.raises(ValueError, match=why):
        usable_schema(schema)


def test_an_answer_must_fit_patterns_and_recursive_parts():
    fields = {"pattern": {"type": "string", "pattern": "^a+$"}, "next": {"$ref": "#"}}
    output = CallerSchema(usable_schema({"type": "object", "properties": fields}))
    assert output.check_here('```json\n{"pattern": "aa"}\n```').output == {"pattern": "aa"}
    assert "next.pattern: It does not" in output.check_here('{"next": {"pattern": "b"}}').misfit
    assert "Invalid JSON" in output.check_here('{"a": NaN}').misfit


def test_a_check_that_would_not_end_is_a_misfit(monkeypatch):
    monkeypatch.setattr(caller_schema, "_CHECK_SECONDS", 0.05)
    for schema in ({"pattern": "^(a|aa)+$"}, {"$ref": "#"}):
        checked = CallerSchema(usable_schema(schema)).check_here(f'"{"a" * 200}b"')
        assert "takes too long" in checked.misfit
