import json
import re
import tomllib

import pytest
from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile

from agentserve.deployments.drafts import files
from agentserve.loader import load
from agentserve.secrets.store import secret_store
from tests.apis.shop_api import DOCUMENT, shop_api
from tests.apis.tools import call
from tests.connections.agents import write_agent
from tests.console.admin.staff import words
from tests.console.hosting.test_pages import AGENT, create

APIS = f"{AGENT}draft/apis/"
SHOP = f"{APIS}shop/"
KEY = "sk-shop-4417-secret"


@pytest.fixture
def api():
    with shop_api() as server:
        yield server


@pytest.fixture
def deployer(member):
    create(member("deployer"))
    return member("deployer")


@pytest.fixture
def root(member, deployer):
    client = member("operator")
    User.objects.filter(username="operator").update(is_superuser=True)
    return client


def add(client, api, **fields):
    given = {"name": "shop", "source": "url", "url": f"{api.url}/openapi.json", "private": "on"}
    return client.post(f"{APIS}-/new/", given | fields, follow=True)


def seen(client):
    return re.search(r'name="seen" value="(\w+)"', client.get(SHOP).text)[1]


def save(client, api, **fields):
    given = {"base_url": f"{api.url}/api", "auth": "none", "approval": "writes", "private": "on"}
    given |= {"tools": "getOrder listOrders refundOrder", "seen": seen(client)}
    response = client.post(SHOP, given | fields, follow=True)
    secret_store.refresh()
    return response


def stored():
    return tomllib.loads(files.read_file("new", "agent/apis/shop.toml").decode())


def loaded(tmp_path):
    paths = [each.path for each in files.list_files("new", "agent/apis/")]
    texts = {path.removeprefix("agent/"): files.read_file("new", path).decode() for path in paths}
    return load(write_agent(tmp_path / "made", files=texts), "new", secret_store.for_agent("new"))


def test_an_api_from_a_url_becomes_a_folder_that_loads_and_holds_no_key(root, api, tmp_path):
    assert "POST /odd is skipped, because it refers to" in words(add(root, api))
    fields = {"fixed": "customer_id = ${user.id}\r\n", "policy_when": "cents > 5"}
    page = save(root, api, auth="bearer", credential=KEY, **fields)
    assert "Saved shop" in words(page) and KEY not in page.text + str(stored())
    project = loaded(tmp_path)
    assert list(project.tools) == ["shop__listOrders", "shop__getOrder", "shop__refundOrder"]
    assert project.tools["shop__refundOrder"].approval.when == "cents > 5"
    call(project.tools["shop__getOrder"], {"id": "7"})
    assert api.requests[0].headers["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        ({"auth": "header", "key_name": "X-Key", "credential": f"Token {KEY}"}, f"Token {KEY}"),
        ({"auth": "query", "key_name": "key", "credential": KEY}, f"key={KEY}"),
        ({"auth": "basic", "username": "ann", "credential": "pass word"}, "YW5uOnBhc3Mgd29yZA=="),
        ({"auth": "oauth", "client_id": "me", "credential": KEY}, "Bearer issued-token"),
    ],
)
def test_each_way_to_sign_in_can_be_tried_and_survives_a_second_save(root, api, fields, sent):
    add(root, api)
    fields |= {"token_url": f"{api.url}/token", "fixed": "customer_id = ${user.id}"}
    save(root, api, **fields)
    first, page = stored(), save(root, api, **fields | {"credential": ""})
    assert "Saved shop" in words(page) and stored() == first
    assert f'value="{fields["auth"]}" selected' in page.text
    api.answers += [(200, {}, {"access_token": "issued-token"})] * (fields["auth"] == "oauth")
    api.answers.append((200, {}, {"note": "<b>hi</b>"}))
    page = root.post(f"{SHOP}try/listOrders/", {"user": "42", "input.status": "open"})
    assert "&lt;b&gt;hi" in page.text and "completed" in words(page)
    assert sent in f"{api.requests[-1].target} {api.requests[-1].headers}"
    assert api.requests[-1].query[:2] == [("customer_id", "42"), ("status", "open")]


def test_only_an_administrator_consents_to_a_private_host(deployer, root, api, tmp_path):
    assert "administrator's consent" in words(add(deployer, api))
    upload = SimpleUploadedFile("a.json", json.dumps(DOCUMENT).encode())
    add(deployer, api, source="file", file=upload, base_url=api.url)
    save(deployer, api)
    tried = deployer.post(f"{SHOP}try/getOrder/", {"input.id": "7"})
    assert "administrator's consent" in words(tried)
    assert call(loaded(tmp_path).tools["shop__getOrder"], {"id": "7"}).status == "failed"
    assert not api.requests

    save(root, api)
    save(deployer, api, private="")
    assert stored()["private_hosts"] == [api.host]
    save(deployer, api, base_url="http://127.0.0.1:1")
    assert stored()["private_hosts"] == []


def test_a_new_key_leaves_the_key_of_what_was_saved_before(root, api, tmp_path):
    add(root, api)
    save(root, api, auth="bearer", credential=KEY)
    earlier = files.read_file("new", "agent/apis/shop.toml")
    save(root, api, auth="bearer", credential="sk-for-trying-only")
    call(loaded(tmp_path / "new").tools["shop__getOrder"], {"id": "7"})
    files.change_files("new", "root", {"agent/apis/shop.toml": earlier})
    save(root, api, auth="bearer")
    call(loaded(tmp_path / "earlier").tools["shop__getOrder"], {"id": "7"})
    sent = [each.headers["Authorization"] for each in api.requests]
    assert sent == ["Bearer sk-for-trying-only", f"Bearer {KEY}"]


def test_a_stored_key_does_not_follow_the_api_to_another_host(root, api):
    add(root, api)
    save(root, api, auth="bearer", credential=KEY)
    before = stored()
    page = save(root, api, auth="bearer", base_url="http://127.0.0.1:1")
    assert "none is stored for this host" in words(page) and stored() == before


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"fixed": "custmer_id = 1"}, "did you mean 'customer_id'"),
        ({"fixed": "customer_id"}, "Write each name once"),
        ({"headers": "X-Api-Key: abc"}, "Others can read this value"),
        ({"headers": "Bad name: abc"}, "header's name"),
        ({"base_url": "http://127.0.0.1:99999"}, "out of range"),
        ({"policy_when": "cents >"}, "policy has a fault"),
        ({"auth": ""}, "This field is required"),
        ({"seen": "earlier"}, "Someone changed"),
    ],
)
def test_a_refused_form_says_why_and_changes_nothing(root, api, fields, fault):
    add(root, api)
    before = stored()
    assert fault in words(save(root, api, **fields)) and stored() == before


def test_a_request_is_described_by_hand_changed_and_removed(root, api, tmp_path):
    request = {"method": "POST", "path": "orders/{id}/notes", "description": "Adds a note."}
    row = {"name": "text", "type": "string", "place": "", "required": "yes", "description": ""}
    request |= {f"field_{column}": value for column, value in row.items()}
    new = {"name": "shop", "base_url": api.url, "private": "on", "operation": "addNote"}
    root.post(f"{APIS}-/request/", request | new)
    assert 'value="text"' in root.get(f"{SHOP}requests/addNote/").text
    root.post(f"{SHOP}requests/addNote/", request | {"method": "PUT", "seen": seen(root)})
    tool = loaded(tmp_path).tools["shop__addNote"]
    call(tool, {"id": "7", "text": "hi"})
    [sent] = api.requests
    assert tool.needs_approval
    assert (sent.method, sent.target, sent.json) == ("PUT", "/orders/7/notes", {"text": "hi"})
    assert "No APIs yet" in words(
        root.post(f"{SHOP}requests/addNote/", {"remove": ""}, follow=True)
    )


def test_a_new_document_keeps_the_ticks_and_adds_none(root, api):
    add(root, api)
    paths = {"/orders": DOCUMENT["paths"]["/orders"], "/new": {"delete": {}}}
    api.document = DOCUMENT | {"paths": paths}
    fields = {"source": "url", "url": f"{api.url}/openapi.json", "private": "on"}
    assert "delete_new" in words(
        root.post(f"{SHOP}document/", fields | {"seen": seen(root)}, follow=True)
    )
    assert stored()["tools"] == ["listOrders"]
    root.post(f"{SHOP}remove/")
    assert not files.list_files("new", "agent/apis/")


def test_whoever_may_not_deploy_reaches_none_of_the_pages(root, member, api):
    add(root, api)
    for path in ("", "-/new/", "-/request/", "shop/", "shop/try/getOrder/", "shop/remove/"):
        assert member("viewer").post(APIS + path, {"input.id": "7"}).status_code == 403
    assert not api.requests
