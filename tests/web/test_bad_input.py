import gzip
import json

import pytest
from django.test import Client

from agentserve.console.playground import views
from tests.servers import error_of


def nested(levels):
    return '{"input": ' + '{"a": ' * (levels - 1) + "1" + "}" * levels


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"message": ', "not valid JSON"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        (gzip.compress(b'{"message": "Hi"}', mtime=0), "without compression"),
        (b'["Hi"]', "JSON object"),
        (b"", "message: Field required"),
        (b'{"message": 5}', "message: Input should be a valid string"),
        (b'{"message": " \\n"}', "message: It must not be empty"),
        (b'{"message": "Hi", "dry_run": true}', "dry_run: Unknown field; use dryRun"),
        (b'{"message": "Hi", "dryRun": "yes"}', "dryRun"),
        (b'{"message": "Hi", "dryRun": NaN}', "NaN is not a JSON number"),
        (b'{"message": "Hi", "dryRun": 1e999}', "1e999 is not a JSON number"),
        (b'{"message": "Hi", "asOf": "2026-01-01T09:00:00"}', "asOf: Input should have timezone"),
        (b'{"message": "Hi", "asOf": "yesterday"}', "asOf: It must be an ISO 8601"),
        (b'{"message": "Hi", "asOf": "0001-01-01T00:00:00+14:00"}', "asOf"),
        (b'{"message": "Hi", "workspaceFiles": {"a": 1}}', "workspaceFiles.a"),
        (b'{"message": ' + b"9" * 5000 + b"}", "not valid JSON"),
        (b"[" * 200_000, "nested deeper than 64"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_is_refused_with_its_cause(shop, body, cause):
    response = shop.post("/session", content=body)
    assert error_of(response) == (400, "invalid_request")
    assert cause in response.json()["error"]["message"]


def test_nesting_is_allowed_up_to_the_limit(shop):
    assert "nested deeper" not in shop.post("/tools/lookup", content=nested(64)).text
    assert "nested deeper" in shop.post("/tools/lookup", content=nested(65)).text


@pytest.mark.parametrize(
    ("method", "path", "expected"),
    [
        ("POST", "/nobody/v1/session", (404, "not_found")),
        ("GET", "/nobody/v1/session/x/stream", (404, "not_found")),
        ("GET", "/shop/v1/session/ses_none", (404, "not_found")),
        ("GET", "/shop/v1/session/%00/stream", (404, "not_found")),
        ("POST", "/shop/v1/session/%00%ff/stop", (404, "not_found")),
        ("GET", "/shop/v1/nothing", (404, "not_found")),
        ("GET", "/static/nothing.css", (404, "not_found")),
        ("GET", "/shop/v1/session", (405, "method_not_allowed")),
        ("POST", "/shop/v1/session/x/stream", (405, "method_not_allowed")),
        ("GET", "/shop/v1/sessions?cursor=zz", (400, "invalid_request")),
        ("GET", "/shop/v1/sessions?limit=0", (400, "invalid_request")),
        ("GET", "/shop/v1/sessions?status=asleep", (400, "invalid_request")),
    ],
)
def test_a_wrong_address_gets_the_envelope(site, method, path, expected):
    assert error_of(site.agent().request(method, site.url + path)) == expected


def test_a_trailing_slash_a_byte_order_mark_and_odd_headers_make_no_difference(shop):
    body = json.dumps({"input": {"order": "Ä1"}}, ensure_ascii=False).encode("utf-8-sig")
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "text/html"}
    response = shop.post("/tools/lookup/", content=body, headers=headers)
    assert response.json()["result"]["order"] == "Ä1"


def test_a_message_or_a_set_of_files_past_its_limit_is_refused(shop):
    long = shop.post("/session", json={"message": "x" * 1_000_001})
    files = {f"{number}.txt": "" for number in range(2001)}
    many = shop.post("/session", json={"message": "Hi", "workspaceFiles": files})
    assert error_of(long) == error_of(many) == (413, "too_large")
    assert "1,000,000" in long.text and "2,000" in many.text


def test_a_page_that_raises_gives_the_envelope_and_logs_the_cause(monkeypatch, caplog):
    monkeypatch.setattr(views, "admit", lambda request: 1 / 0)
    response = Client(raise_request_exception=False).get("/", HTTP_HOST="localhost")
    assert error_of(response) == (500, "internal_error")
    assert "ZeroDivisionError" in caplog.text and b"ZeroDivisionError" not in response.content
