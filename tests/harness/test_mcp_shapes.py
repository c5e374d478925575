import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator

from agentserve.harness.mcp_client.results import output_of, result_of
from agentserve.harness.mcp_client.schema_dialects import standardise
from agentserve.harness.mcp_client.schemas import check_input, for_model, safe_name
from agentserve.sdk.tools.decorator import InvalidInput

NAMES = st.text("a._-/é ", max_size=4) | st.text("a.", min_size=55, max_size=128)


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.sets(NAMES, max_size=20))
def test_names_are_safe_distinct_and_leave_the_authors_own_alone(names):
    safe = {safe_name("desk", name, {"desk__a"}) for name in names}
    assert len(safe) == len(names) and "desk__a" not in safe
    assert all(re.fullmatch(r"desk__[A-Za-z0-9_-]{0,58}", name) for name in safe)


def test_a_schema_that_providers_refuse_is_loosened_for_the_model_only():
    ways = [{"properties": {name: {"type": "array"}}, "required": [name]} for name in "ab"]
    schema = {"type": "object", "oneOf": ways}
    array = {"type": "array", "items": {}}
    assert for_model(schema) == {"type": "object", "properties": {"a": array, "b": array}}
    with pytest.raises(InvalidInput, match="not valid under any"):
        check_input(schema, {})


@pytest.mark.parametrize(
    "part", [{"type": "text"}, {"$ref": "#/nowhere"}, {"type": "string", "pattern": "(a+)+$"}]
)
def test_what_cannot_safely_be_checked_is_left_to_the_server(part):
    input = {"a": "a" * 99 + "!"}
    assert check_input({"type": "object", "properties": {"a": part}}, input) == input


def test_a_broken_schema_loses_only_its_broken_keywords():
    parts = {"a": {"type": "text", "description": "A."}, "b": {"type": "integer"}}
    shown = for_model({"type": "object", "properties": parts, "required": ["b"]})
    assert shown["properties"] == {"a": {"description": "A."}, "b": {"type": "integer"}}
    assert shown["required"] == ["b"]


def test_a_union_of_references_offers_every_branchs_properties():
    ways = {name: {"properties": {"do": {"const": name}, name: {}}} for name in ("add", "drop")}
    schema = {"anyOf": [{"$ref": f"#/$defs/{name}"} for name in ways], "$defs": ways}
    tags = {"anyOf": [{"const": "add"}, {"const": "drop"}]}
    assert for_model(schema)["properties"] == {"do": tags, "add": {}, "drop": {}}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}),
        ({"maximum": 9, "exclusiveMaximum": False}, {"maximum": 9}),
        ({"type": "string", "nullable": True, "enum": None}, {"type": ["string", "null"]}),
        ({"properties": {"a": {"required": True}}}, {"properties": {"a": {}}, "required": ["a"]}),
        ({"properties": [], "$schema": "http://json-schema.org/draft-04/schema#"}, {}),
        ({"properties": {"nullable": {"default": None}}},) * 2,
    ],
)
def test_older_dialects_keep_their_meaning_at_any_depth(old, new):
    assert standardise({"items": {"anyOf": [old]}}) == {"items": {"anyOf": [new]}}


KEYS = st.sampled_from(["type", "properties", "required", "anyOf", "$ref", "$defs", "items", "a"])
ANY_JSON = st.recursive(
    st.sampled_from([None, True, 1, "a", "array", "#/$defs/a"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.dictionaries(KEYS, ANY_JSON, max_size=4))
def test_whatever_a_server_calls_a_schema_the_model_gets_a_valid_one(schema):
    Draft7Validator.check_schema(for_model(standardise(schema)))


def test_base64_that_the_data_repeats_anywhere_is_replaced_by_its_note():
    image = {"type": "image", "data": "aGk=", "mimeType": "image/png"}
    output = output_of(result_of([image], {"shot": "aGk=", "width": 2}))
    assert output == {"shot": "[Binary image, not shown: image/png]", "width": 2}


@pytest.mark.parametrize(
    ("texts", "data", "output"),
    [
        (["a", "b"], None, "a\nb"),
        (['{"a": 1}'], {"a": 1}, {"a": 1}),
        (["5"], {"result": 5}, 5),
        (["a", "b"], {"result": ["a", "b"]}, ["a", "b"]),
        (["a"], {"content": [{"type": "text", "text": "a"}]}, "a"),
        (["a"], {"path": "p", "body": "a"}, {"path": "p", "body": "a"}),
        ([], {"a": 1}, {"a": 1}),
        (["One found."], {"a": 1}, {"text": "One found.", "data": {"a": 1}}),
    ],
)
def test_the_model_gets_all_of_a_result_and_nothing_twice(texts, data, output):
    assert output_of(result_of([{"type": "text", "text": text} for text in texts], data)) == output
