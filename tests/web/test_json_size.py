"""A small body can hold very many JSON values, and each costs time and memory once parsed."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.servers import error_of

MANY = b"[" + b"[]," * 1_000_000 + b"[]]"


@pytest.mark.parametrize("route", ["/session", "/tools/lookup", "/mcp"])
def test_too_many_values_are_refused(shop, route):
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    response = shop.post(route, content=b'{"input": ' + MANY + b"}", headers=headers)
    assert error_of(response) == (413, "too_large") and "1,000,000 values" in response.text


def test_brackets_and_commas_in_a_string_are_not_values(shop):
    response = shop.post("/session", json={"unknown": MANY.decode()})
    assert error_of(response) == (400, "invalid_request") and "Unknown field" in response.text


def test_a_body_with_very_many_faults_gets_their_number(shop):
    files = dict.fromkeys(map(str, range(20_000)), 0)
    response = shop.post("/session", json={"message": "Hi", "workspaceFiles": files})
    assert error_of(response) == (400, "invalid_request") and "20,000" in response.text


TEXTS = st.text('[]{},:"\\ \n0é\u2222\u5c5c', max_size=6)
VALUES = st.recursive(
    st.none() | st.integers() | TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner)
)


def size(value):
    children = value.values() if isinstance(value, dict) else value
    return 1 + (sum(map(size, children)) if isinstance(value, dict | list) else 0)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(VALUES, st.sampled_from([None, 1]), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_the_count_is_that_of_the_parsed_value(value, indent, encoding):
    from agentserve.text.json_size import count_values

    raw = json.dumps(value, indent=indent, ensure_ascii=False).encode(encoding)
    assert count_values(raw) == size(value)
