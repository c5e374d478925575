import asyncio
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from pydantic import ValidationError

from agentserve import Agent
from agentserve.harness.sandbox.egress import EgressError, ToolClients, check_url
from tests.servers import ok

FETCH = '''from agentserve import Context, tool


@tool(effect="read")
def fetch(ctx: Context, url: str) -> str:
    """Get a page."""
    return ctx.sync.http.get(url, follow_redirects=True).text
'''


class Pages(BaseHTTPRequestHandler):
    """Answers with the host that was asked for, or redirects to what follows `/to/`."""

    def do_GET(self):
        self.server.hosts.append(host := self.headers["Host"].partition(":")[0])
        target = unquote(self.path.partition("/to/")[2])
        self.send_response(302 if target else 200)
        self.send_header("Location", target)
        self.end_headers()
        self.wfile.write(host.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def pages():
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        server.hosts = []
        server.by_address = f"http://127.0.0.1:{server.server_port}"
        server.by_name = f"http://localhost:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_each_agent_reaches_only_its_own_hosts_even_by_a_redirect(own_site, pages, tmp_path):
    allowed = {
        "fenced": 'egress_domains = ["127.0.0.1"]',
        "shut": "egress_domains = []",
        "free": "",
    }
    for slug, toml in allowed.items():
        (tmp_path / slug / "agent/tools").mkdir(parents=True)
        for name, text in {
            "agent.toml": toml,
            "instructions.md": "Hi",
            "tools/fetch.py": FETCH,
        }.items():
            (tmp_path / slug / "agent" / name).write_text(text)
    site = own_site(tmp_path)

    def fetch(slug, url):
        return site.agent(slug).call("fetch", {"url": url}).json()["result"]

    refusal = "EgressError: This agent may not reach localhost. Its egress_domains allow 127.0.0.1."
    assert fetch("fenced", f"{pages.by_address}/to/{pages.by_address}") == "127.0.0.1"
    assert fetch("fenced", pages.by_name) == refusal
    assert (
        fetch("fenced", f"{pages.by_address}/to/{pages.by_address}/to/{pages.by_name}") == refusal
    )
    assert fetch("fenced", pages.by_name.replace("//", "//127.0.0.1@")) == refusal
    assert fetch("shut", pages.by_address).endswith("Its egress_domains allow no host.")
    assert pages.hosts == ["127.0.0.1"] * 4
    assert fetch("free", pages.by_name) == "localhost"
    described = [ok(site.agent(slug).get("/info"))["egressDomains"] for slug in allowed]
    assert described == [["127.0.0.1"], [], None]


def test_a_refused_host_is_not_even_looked_up(pages, monkeypatch):
    lookups, look_up = [], socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda *a, **k: lookups.append(a) or look_up(*a, **k)
    )

    async def get(domains):
        async with ToolClients().get(domains) as http:
            return (await http.get(pages.by_name)).text

    with pytest.raises(EgressError):
        asyncio.run(get(["127.0.0.1"]))
    assert not lookups
    assert asyncio.run(get(["localhost"])) == "localhost" and lookups


def test_a_wildcard_covers_subdomains_and_nothing_that_only_looks_like_one():
    domains = Agent(egress_domains=["*.Example.com", "api.test.", "[0:0::1]"]).egress_domains
    for host in ("a.example.com", "a.b.EXAMPLE.com.", "api.test", "[::1]", "[0::1]"):
        check_url(f"http://{host}", domains)
    for host in ("example.com", "badexample.com", "a.example.com.test", "a.api.test", "[::2]", ""):
        with pytest.raises(EgressError):
            check_url(f"http://{host}", domains)


def test_an_entry_with_a_port_covers_only_that_port():
    domains = Agent(egress_domains=["DB.test:443", "[0::1]:5432"]).egress_domains
    assert domains == ["db.test:443", "[::1]:5432"]
    for url in ("https://db.test", "http://db.test:443", "http://[::1]:5432"):
        check_url(url, domains)
    for url in ("http://db.test", "https://db.test:8443", "http://[::1]"):
        with pytest.raises(EgressError):
            check_url(url, domains)


@pytest.mark.parametrize(
    "domain",
    [
        *("https://a.test", "a.test/v1", "*", "a.*.test", "*.0.0.1", "é.test", ""),
        *("a.test:0", "a.test:65536", "a.test:", "*.a.test:5432"),
    ],
)
def test_an_entry_that_is_not_a_host_is_refused_when_the_agent_is_declared(domain):
    with pytest.raises(ValidationError, match="is not a host"):
        Agent(egress_domains=[domain])
