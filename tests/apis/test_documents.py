import json

import pytest
import yaml

from agentserve.harness.apis.catalogue import description_of
from agentserve.harness.apis.document import DocumentError
from agentserve.harness.apis.yaml_values import read_yaml
from agentserve.sdk.tools.decorator import InvalidInput
from tests.apis.shop_api import DOCUMENT, TEXT, WHOLE, body, document, parameter, record
from tests.apis.tools import tools_for

ALIASES = "a0: &a0 [x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12)
)


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def tool_with(schema, **schemas):
    paths = {"/a": {"post": {"operationId": "a", "requestBody": body(schema)}}}
    return tools_for(document=document(paths, components={"schemas": schemas}))["a"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    "write", [json.dumps, lambda value: yaml.safe_dump(value, sort_keys=False)]
)
def test_a_document_reads_the_same_however_it_was_saved(write, encoding):
    saved = write(DOCUMENT).replace("\n", "\r\n").encode(encoding)
    assert description_of(saved) == description_of(json.dumps(DOCUMENT).encode())


def test_yaml_keeps_dates_and_words_as_text_and_follows_aliases():
    text = "a: &a {200: [NO, on, 2024-01-01, 007, 12:30, 1.5, true, ~, '3']}\nb: {<<: *a, c: 1}"
    values = {"200": ["NO", "on", "2024-01-01", "007", "12:30", 1.5, True, None, "3"]}
    assert read_yaml(text) == {"a": values, "b": values | {"c": 1}}


BAD_DOCUMENTS = {
    "is not an OpenAPI 3": b"",
    "is a web page": b"<!doctype html>",
    "Swagger 2.0": b'{"swagger": "2.0"}',
    "not valid JSON.*line 1": b'{"openapi": "3.0.0", ',
    "not valid YAML.*line 2": b"openapi: 3.0.0\n\tpaths: {}",
    "no `paths`": b"openapi: 3.1.0",
    "not UTF-8": b"openapi: 3.1.0 # caf\xe9",
    "stands for more than": ALIASES.encode(),
    "before its anchor": b"a: &a [*a]",
    "nested too deeply": b"- " * 100_000,
}


@pytest.mark.parametrize("cause", BAD_DOCUMENTS)
def test_a_document_that_cannot_be_used_is_refused_with_the_cause(cause):
    with pytest.raises(DocumentError, match=cause):
        description_of(BAD_DOCUMENTS[cause])


@pytest.mark.parametrize(
    ("odd", "reason"),
    [
        ({"requestBody": body({"$ref": "http://127.0.0.1:1/a.json"})}, "outside the document"),
        ({"requestBody": body({"$ref": "../secrets.json"})}, "outside the document"),
        ({"requestBody": body(ref("Gone"))}, "does not exist"),
        ({"requestBody": body(ref("Loop"))}, "leads back to itself"),
        ({"requestBody": body(record(a=TEXT), "application/xml")}, "its body is application/xml"),
        ({"parameters": [parameter("a", "formData")]}, "OpenAPI 3 lacks"),
        ({"parameters": [parameter("a\r\nb", "header")]}, "HTTP does not allow"),
        ({"parameters": [7]}, "not valid OpenAPI"),
        (None, "not valid OpenAPI"),
    ],
)
def test_an_odd_operation_is_skipped_with_its_reason_and_the_rest_stay(odd, reason):
    whole = document(
        {"/a": {"post": odd, "get": {}}}, components={"schemas": {"Loop": ref("Loop")}}
    )
    found = description_of(json.dumps(whole).encode())
    assert [each.name for each in found.operations] == ["get_a"]
    assert reason in found.skipped[0].reason


def test_a_schema_is_merged_and_loses_what_only_the_server_writes():
    base = record("id", "name", id=TEXT | {"readOnly": True}, name=TEXT | {"pattern": "(a+)+$"})
    tool = tool_with({"allOf": [ref("Base"), record(n=WHOLE | {"nullable": True})]}, Base=base)
    assert tool.schema["required"] == ["name"]
    assert tool.schema["properties"] == {
        "name": {"type": "string", "description": "Pattern: (a+)+$"},
        "n": {"type": ["integer", "null"]},
    }
    assert tool.validate({"name": "a", "n": None}) == {"input": {"name": "a", "n": None}}
    with pytest.raises(InvalidInput, match="n: 'x' is not of type"):
        tool.validate({"name": "a", "n": "x"})


def test_schemas_that_hold_themselves_or_fan_out_give_a_small_tool():
    fan = {
        f"S{n}": record(**{f"p{k}": ref(f"S{(n + 1) % 30}") for k in range(9)}) for n in range(30)
    }
    assert len(json.dumps(tool_with(ref("S0"), **fan).schema)) < 50_000
    tree = tool_with(ref("Node"), Node=record(child=ref("Node")))
    assert tree.validate({"child": {"child": {}}})


def test_names_that_clash_or_that_providers_refuse_are_changed():
    fields = [parameter("id"), parameter("$filter"), parameter("tags[]")]
    one = {"operationId": "repos/get", "parameters": fields, "requestBody": body(record(id=TEXT))}
    tools = tools_for(document=document({"/a/{id}": {"put": one, "post": one}}), tools=["repos/*"])
    assert list(tools) == ["repos_get", "repos_get_2"]
    keys = ["id", "filter", "tags", "path_id", "body_id"]
    assert list(tools["repos_get"].schema["properties"]) == keys


def test_a_large_api_gets_a_search_and_each_call_keeps_its_own_effect():
    many = {f"/things{n}": {"get": {}} for n in range(50)}
    large = DOCUMENT | {"paths": DOCUMENT["paths"] | many}
    tools = tools_for(document=large)
    assert list(tools) == ["search_tools", "call_tool"]
    assert tools["search_tools"]("refund")["tools"][0]["name"] == "refundOrder"
    write, read = (tools["call_tool"].resolve({"tool": n}) for n in ("refundOrder", "getOrder"))
    assert (write.effect, write.needs_approval, write.stubbed_in_dry_run) == ("write", True, True)
    assert (read.effect, read.needs_approval) == ("read", False)
    assert len(tools_for(document=large, advertise_tools=True)) == 54
