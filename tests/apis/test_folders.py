import json

import pytest

from agentserve import testing
from agentserve.config import get_config
from agentserve.loader import LoadError, load
from tests.apis.shop_api import DOCUMENT
from tests.apis.tools import call
from tests.connections.agents import tools_of, write_agent
from tests.servers import data, ok

LOCAL = 'openapi = "shop.json"\nbase_url = "http://127.0.0.1:1"\n'
KEY = "sk-shop-4417-secret"


def folder_with(tmp_path, text, settings=""):
    files = {"apis/shop.toml": text, "apis/shop.json": json.dumps(DOCUMENT)}
    return write_agent(tmp_path / "desk", settings, files)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "give openapi"),
        ('openapi = "../../.env"', "there is no file"),
        ('openapi = "shop.json"', "Give base_url"),
        (LOCAL + 'fixed = {custmer_id = "1"}', "did you mean 'customer_id'"),
        (LOCAL + 'fixed = {customer_id = "${user.email}"}', "stands for nothing"),
        (LOCAL + 'basic = {username = "a"}\nheaders = {authorization = "b"}', "keep one"),
    ],
)
def test_settings_that_cannot_work_are_refused_with_the_cause(tmp_path, text, fault):
    with pytest.raises(LoadError, match=rf"agent/apis/shop\.toml.*{fault}"):
        load(folder_with(tmp_path, text))


def test_an_api_must_be_within_the_agents_egress_domains(tmp_path):
    with pytest.raises(LoadError, match="may not reach"):
        load(folder_with(tmp_path, LOCAL, "egress_domains = []"))


def test_a_skipped_operation_and_a_missing_secret_are_warnings(tmp_path):
    project = load(folder_with(tmp_path, LOCAL + 'query = {key = "${SHOP_KEY}"}'))
    assert len(project.tools) == 4 and project.missing_secrets == ["SHOP_KEY"]
    assert "odd (POST /odd) is skipped, because it refers to" in str(project.warnings[-1])


def test_a_document_on_the_web_cannot_send_credentials_to_another_host(tmp_path, api, other_host):
    api.document = DOCUMENT | {"servers": [{"url": other_host.url}]}
    text = f'openapi = "{api.url}/openapi.json"\nheaders = {{X-Key = "a"}}'
    with pytest.raises(LoadError, match="To agree, give that as base_url"):
        load(folder_with(tmp_path, text))


def test_an_agent_loads_from_the_last_copy_while_its_document_is_down(tmp_path, api, monkeypatch):
    monkeypatch.setattr(get_config(), "state_root", tmp_path)
    monkeypatch.delitem(vars(get_config()), "state", raising=False)
    folder = folder_with(tmp_path, f'openapi = "{api.url}/openapi.json"')
    api.answers.append((503, {}, b""))
    with pytest.raises(LoadError, match="HTTP 503"):
        load(folder)
    load(folder)
    api.answers.append((503, {}, b""))
    project = load(folder)
    assert "an earlier load is used" in str(project.warnings[0])
    call(project.tools["shop__getOrder"], {"id": "7"})
    assert api.requests[-1].target == "/api/orders/7"


def test_a_turn_reads_at_once_and_writes_after_approval(tmp_path, api, own_site, model):
    source = f"""
from agentserve import Api, Approval
api = Api(
    openapi="{api.url}/openapi.json",
    headers={{"Authorization": "Bearer ${{SHOP_KEY}}"}},
    tools=["getOrder", "refund*"],
    fixed={{"customer_id": "${{user.id}}"}},
    approval_policy=Approval(when=lambda ctx, input: input["cents"] > 10, editable=["cents"]),
)
"""
    write_agent(tmp_path / "desk", files={"apis/shop.py": source})
    agent = own_site(tmp_path, env={"SHOP_KEY": KEY}).agent("desk")
    assert list(tools_of(agent)) == ["shop__getOrder", "shop__refundOrder"]
    refund = testing.call("shop__refundOrder", id="7", cents=500, customer_id="other")
    api.answers.append((200, {}, {"key": KEY}))
    model.add(testing.call("shop__getOrder", id="7"), refund, testing.say("Done."))
    chat = agent.start("Refund order 7.")
    events = chat.settle()
    assert data(events, "action.result")[0]["output"] == {"key": "[secret SHOP_KEY]"}
    [asked] = data(events, "approval.requested")
    assert asked["input"] == {"id": "7", "cents": 500} and len(api.requests) == 1

    ok(chat.decide(asked["callId"], "approve", input={"cents": 300}))
    chat.wait_for("turn.completed")
    sent = api.requests[1]
    assert sent.json == {"cents": 300, "customer_id": "local:operator"}
    assert sent.headers["Idempotency-Key"] == asked["callId"]
    assert sent.headers["Authorization"] == f"Bearer {KEY}"

    model.add(refund, testing.say("Done."))
    assert data(agent.start("Again.", dryRun=True).settle(), "action.result")[0]["stubbed"]
    assert len(api.requests) == 2
