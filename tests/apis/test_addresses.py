"""Addresses other than loopback appear here only as text, and nothing connects to them."""

import socket

import pytest

from agentserve.harness.apis.addresses import AddressRules
from agentserve.harness.apis.catalogue import fetch_document
from agentserve.harness.apis.document import DocumentError
from tests.apis.tools import SECRETS, call, tools_for

ORDER = {"id": "7"}
PRIVATE = [
    *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "::1", "::"),
    *("fd12::1", "fec0::1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"),
]
NEVER = ["169.254.169.254", "::ffff:169.254.169.254", "fe80::1", "fd00:ec2::254", "224.0.0.1"]


def refusal(private_hosts, address):
    return AddressRules(private_hosts).address_refusal("shop.example", 443, address)


@pytest.mark.parametrize("address", PRIVATE)
def test_a_private_address_needs_consent_for_its_host_and_port(address):
    for hosts in ([], ["other.example"], ["shop.example:8080"]):
        assert "administrator's consent" in refusal(hosts, address)
    assert not refusal(["shop.example:443"], address) and not refusal(None, address)


@pytest.mark.parametrize("address", NEVER)
def test_no_consent_opens_a_metadata_address(address):
    assert refusal(None, address) and refusal(["shop.example"], address)


@pytest.mark.parametrize("address", ["8.8.8.8", "2606:4700::1", "64:ff9b::808:808"])
def test_a_public_address_needs_no_consent(address):
    assert not refusal([], address)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433"])
def test_loopback_is_refused_however_it_is_spelt(api, host):
    url = api.url.replace("127.0.0.1", host)
    assert "private address" in call(tools_for(url, private_hosts=[])["getOrder"], ORDER).output
    with pytest.raises(DocumentError, match="private address"):
        fetch_document(url, AddressRules([]))
    assert not api.requests


def test_a_name_is_looked_up_once_and_the_checked_address_is_used(api, monkeypatch):
    real, asked = socket.getaddrinfo, []

    def lookup(host, *arguments, **options):
        asked.append(host)
        return real("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", lookup)
    host = api.host.replace("127.0.0.1", "localhost")
    assert call(tools_for(f"http://{host}")["getOrder"], ORDER).status == "completed"
    assert asked == ["localhost"] and api.requests[0].headers["Host"] == host


def test_credentials_follow_a_redirect_only_within_their_origin(api, other_host):
    key = SECRETS["KEY"]
    api.answers += [
        (302, {"Location": "/moved"}, b""),
        (302, {"Location": f"{other_host.url}/file?key={key}&sig=a%2Bb"}, b""),
    ]
    other_host.answers.append((307, {"Location": f"{api.url}/back"}, b""))
    settings = {"headers": {"X-Key": "${KEY}"}, "query": {"key": "${KEY}"}}
    assert call(tools_for(api.url, **settings)["getOrder"], ORDER).status == "completed"
    _, moved, back = api.requests
    assert (moved.target, moved.headers["X-Key"]) == (f"/moved?key={key}", key)
    assert other_host.requests[0].target == "/file?sig=a%2Bb"
    assert key not in f"{other_host.requests[0].headers} {back.headers} {back.target}"


@pytest.mark.parametrize("option", ["private_hosts", "egress_domains"])
def test_a_redirect_is_held_to_the_same_rules(api, other_host, option):
    api.answers += [(302, {"Location": other_host.url}, b"")] * 2
    rules = {option: [api.host]}
    assert call(tools_for(api.url, **rules)["getOrder"], ORDER).status == "failed"
    with pytest.raises(DocumentError, match="cannot be fetched"):
        fetch_document(api.url, AddressRules(**rules))
    assert len(api.requests) == 2 and not other_host.requests


def test_a_write_is_never_sent_on_to_another_host(api, other_host):
    api.answers.append((307, {"Location": other_host.url}, b""))
    outcome = call(tools_for(api.url)["replaceOrder"], ORDER)
    assert "was not followed" in outcome.output and not other_host.requests


def test_a_token_url_is_held_to_the_same_rules(api, other_host):
    oauth = {"token_url": other_host.url, "client_id": "me", "client_secret": "${KEY}"}
    tool = tools_for(api.url, oauth=oauth, private_hosts=[api.host])["getOrder"]
    assert "private address" in call(tool, ORDER).output
    assert not (api.requests or other_host.requests)
