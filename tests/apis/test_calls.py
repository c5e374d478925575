import base64
import gzip
from urllib.parse import parse_qsl

import pytest

from agentserve import File, User
from agentserve.config import get_config
from agentserve.sdk.tools.decorator import InvalidInput
from tests.apis.shop_api import TEXT, WHOLE, body, document, parameter, record
from tests.apis.tools import SECRETS, call, tools_for

KEY = SECRETS["KEY"]
REFUND = {"id": "7", "cents": 5}
MINE = {"customer_id": "${user.id}"}
LIST = {"type": "array", "items": TEXT}


def tool_of(api, operation, method="post", **settings):
    paths = {"/a": {method: operation | {"operationId": "a"}}}
    return tools_for(api.url, document(paths), **settings)["a"]


def test_values_stay_data_in_paths_and_queries(api):
    tools = tools_for(f"{api.url}/api/")
    assert call(tools["getOrder"], {"id": "a/b?c=d#e@é%2e{id}"}).output == {"status": "shipped"}
    call(tools["listOrders"], {"status": "a&customer_id=2#${KEY}", "customer_id": None})
    assert api.requests[0].target == "/api/orders/a%2Fb%3Fc%3Dd%23e%40%C3%A9%252e%7Bid%7D"
    assert api.requests[1].query == [("status", "a&customer_id=2#${KEY}")]


@pytest.mark.parametrize(
    "input",
    [
        *({"id": text} for text in ("", ".", "..", "../admin", "a\\..\\b", "..;/a")),
        {"id": "7", "X-Note": "a\r\nX-Admin: 1"},
    ],
)
def test_a_value_that_would_leave_its_place_is_not_sent(api, input):
    outcome = call(tools_for(api.url)["getOrder"], input)
    assert outcome.status == "failed" and "Nothing was sent" in outcome.output
    assert not api.requests


def test_the_model_cannot_set_the_servers_headers_or_query_key(api):
    named = [parameter(n, "header") for n in ("Host", "authorization", "x-key", "Idempotency-Key")]
    free = parameter("more", schema={"type": "object"})
    settings = {"headers": {"X-Key": "${KEY}"}, "query": {"key": "${KEY}"}}
    tool = tool_of(api, {"parameters": [*named, parameter("key"), free]}, **settings)
    assert list(tool.schema["properties"]) == ["more"]
    with pytest.raises(InvalidInput, match="no field 'Host'"):
        tool.validate({"Host": "a"})
    call(tool, {"more": {"KEY": "mine", "a": 1}}, call_id="call_1")
    [sent] = api.requests
    assert sent.query == [("a", "1"), ("key", KEY)]
    assert sent.headers.get_all("Idempotency-Key") == ["call_1"] and sent.headers["X-Key"] == KEY


def test_a_fixed_field_is_hidden_and_set_at_every_depth(api):
    line = record("customerId", customerId=WHOLE, sku=TEXT)
    schema = record(customer_id=TEXT, lines={"type": "array", "items": line}, more={})
    tool = tool_of(api, {"requestBody": body(schema)}, fixed=MINE)
    assert "customer" not in str(tool.schema)
    other = {"customer_id": "9", "Customer_ID": "9", "customer_id[ne]": "9"}
    given = {"customer_id": "9", "lines": [other | {"sku": "a"}], "more": other}
    assert tool.validate(given) == {"input": {"lines": [{"sku": "a"}], "more": {}}}
    call(tool, given, user=User("42"))
    lines = [{"sku": "a", "customerId": 42}]
    assert api.requests[0].json == {"customer_id": "42", "lines": lines, "more": {}}


def test_leaving_out_a_filter_does_not_drop_its_fixed_field(api):
    filter = parameter("filter", schema=record(customer_id=TEXT), style="deepObject")
    call(tool_of(api, {"parameters": [filter]}, "get", fixed=MINE), {}, user=User("${KEY}"))
    assert api.requests[0].query == [("filter[customer_id]", "${KEY}")]


def test_with_no_user_only_the_calls_that_need_one_fail(api):
    tools = tools_for(api.url, fixed=MINE)
    outcome = call(tools["listOrders"], {})
    assert outcome.status == "failed" and "it has no user" in outcome.output and not api.requests
    assert call(tools["getOrder"], {"id": "7"}).status == "completed"


def test_lists_and_objects_are_written_in_the_style_that_the_document_names(api):
    parameters = [
        parameter("a", schema=LIST),
        parameter("b", schema=LIST, explode=False),
        parameter("c", schema=LIST, style="pipeDelimited"),
        parameter("d", schema={"type": "boolean"}),
        {"name": "e", "in": "query", "content": {"application/json": {"schema": LIST}}},
        parameter("f", "cookie"),
    ]
    form = body(
        record(items={}),
        "application/x-www-form-urlencoded",
        encoding={"items": {"style": "deepObject"}},
    )
    given = dict.fromkeys("abce", ("x", "y"))
    given = {k: list(v) for k, v in given.items()} | {"d": True, "f": "1; g=2", "items": [{"n": 1}]}
    call(tool_of(api, {"parameters": parameters, "requestBody": form}), given)
    [sent] = api.requests
    assert sent.query == parse_qsl('a=x&a=y&b=x,y&c=x|y&d=true&e=["x","y"]')
    assert sent.headers["Cookie"] == "f=1%3B%20g%3D2"
    assert parse_qsl(sent.content.decode()) == [("items[0][n]", "1")]


def test_a_file_of_the_conversation_is_uploaded_by_its_name(api):
    binary, files = TEXT | {"format": "binary"}, [File(b"%PDF-1", "bill.pdf")]
    form = body(record(scan=binary, note=TEXT), "multipart/form-data")
    call(tool_of(api, {"requestBody": form}), {"scan": "bill.pdf", "note": "hi"}, files=files)
    call(tool_of(api, {"requestBody": body(binary, "*/*")}), {"body": "bill.pdf"}, files=files)
    parts, whole = api.requests
    assert b'filename="bill.pdf"\r\nContent-Type: application/pdf\r\n\r\n%PDF-1' in parts.content
    assert (whole.headers["Content-Type"], whole.content) == ("application/pdf", b"%PDF-1")


@pytest.mark.parametrize(
    ("answer", "status", "output"),
    [
        ((204, {}, b""), "completed", {"status": 204}),
        ((200, {"Content-Type": "text/plain; charset=latin-1"}, b"caf\xe9"), "completed", "café"),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(b"[1]")), "completed", [1]),
        ((404, {}, {"a": 1}), "failed", 'The API answered HTTP 404 Not Found. {"a": 1}'),
    ],
)
def test_an_answer_becomes_the_result(api, answer, status, output):
    api.answers.append(answer)
    outcome = call(tools_for(api.url)["getOrder"], {"id": "7"})
    assert (outcome.status, outcome.output) == (status, output)


@pytest.mark.parametrize("share", [False, True])
def test_a_file_in_an_answer_is_private_unless_it_is_shared(api, share):
    about = {
        "Content-Type": "application/pdf",
        "Content-Disposition": 'inline; filename="../b.pdf"',
    }
    api.answers.append((200, about, b"%PDF-1"))
    outcome = call(tools_for(api.url, share_files=share)["getOrder"], {"id": "7"})
    assert outcome.files == [File(b"%PDF-1", "b.pdf", private=not share)]


def test_an_answer_past_the_limit_fails_a_read_and_leaves_a_write_done(api, monkeypatch):
    monkeypatch.setattr(get_config(), "max_attachment_bytes", 1000)
    api.answers += [(200, {"Content-Encoding": "gzip"}, gzip.compress(b"0" * 10**6))] * 2
    tools = tools_for(api.url)
    assert "too large" in call(tools["getOrder"], {"id": "7"}).output
    assert call(tools["refundOrder"], REFUND).status == "completed"


@pytest.mark.parametrize("answer", ["drop", (200, {"Content-Length": 99}, b"{"), (504, {}, b"")])
def test_a_write_that_is_cut_off_is_unknown_and_is_not_sent_again(api, answer):
    api.answers += [answer, answer]
    tools = tools_for(api.url)
    assert call(tools["replaceOrder"], {"id": "7"}).status == "unknown"
    assert call(tools["getOrder"], {"id": "7"}).status == "failed"
    assert [each.method for each in api.requests] == ["PUT", "GET"]


def test_a_write_that_times_out_is_unknown_and_one_that_cannot_connect_has_failed(api):
    api.answers.append("hang")
    tool = tools_for(api.url, timeout=2)["refundOrder"]
    assert call(tool, REFUND).status == "unknown"
    api.shutdown()
    api.server_close()
    outcome = call(tool, REFUND)
    assert outcome.status == "failed" and "Nothing was sent" in outcome.output


def test_basic_credentials_are_sent_and_masked_if_they_come_back(api):
    encoded = base64.b64encode(f"ann:{KEY}".encode()).decode()
    api.answers.append((401, {}, {"got": encoded}))
    tool = tools_for(api.url, basic={"username": "ann", "password": "${KEY}"})["getOrder"]
    assert encoded not in call(tool, {"id": "7"}).output
    assert api.requests[0].headers["Authorization"] == f"Basic {encoded}"


def test_an_oauth_token_is_kept_until_the_api_refuses_it(api, other_host):
    first, second = "first-token-0123456789", "second-token-0123456789"
    other_host.answers += [
        (200, {}, {"access_token": first, "expires_in": 600}),
        (401, {}, {"error": "invalid_client"}),
        (200, {}, {"access_token": second}),
    ]
    api.answers += [(200, {}, {}), (401, {}, {}), (200, {}, {"token": second})]
    oauth = {"token_url": other_host.url, "client_id": "me", "client_secret": "${KEY}"}
    tool = tools_for(api.url, oauth=oauth | {"scopes": ["a", "b"]})["refundOrder"]
    call(tool, REFUND)
    assert call(tool, REFUND).output == {"token": "[secret OAUTH_TOKEN]"}
    used = [each.headers["Authorization"] for each in api.requests]
    assert used == [f"Bearer {token}" for token in (first, first, second)]
    assert other_host.requests[0].content == b"grant_type=client_credentials&scope=a+b"
    assert other_host.requests[2].content.endswith(f"client_id=me&client_secret={KEY}".encode())
