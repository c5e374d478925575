import socket
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.connections import sdk_mcp_server
from tests.connections.agents import (
    DESK,
    LIBRARY,
    connection,
    write_agent,
)
from tests.connections.http_servers import HttpMcpServer
from tests.connections.legacy_mcp_server import listed
from tests.connections.samples import CRM, FILE_RESULTS, KEY, ODD, RULES

BORROW = '''
from agentserve import Context, tool

@tool(effect="read")
def borrow(ctx: Context, name: str = "lend") -> dict:
    """Use the host's connection."""
    mcp = ctx.sync.mcp
    return {
        "tools": [each.name for each in mcp.tools("books")],
        "shelf": mcp.call("books", "find", {"title": "Emma"}).data["shelf"],
        "hours": mcp.read("books", "library://hours").text,
        "lent": mcp.call("books", name, {"title": "Emma"}).text,
    }
'''


@pytest.fixture(scope="module")
def mcp_servers(make_site, tmp_path_factory):
    root = tmp_path_factory.mktemp("agents")
    with ExitStack() as stack:
        books = stack.enter_context(sdk_mcp_server.over_http())
        web, big, flaky, slow = (
            stack.enter_context(HttpMcpServer(k)) for k in (KEY, None, None, None)
        )
        # Bound and not listening, so a connection is refused and nothing else can take the port.
        closed = stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        big.desk.tools += [listed(f"report_{number}", True) for number in range(300)]
        tags = {"type": "object", "properties": {"tags": {"type": "array"}}}
        big.desk.tools.append(listed("tagged", True, tags))
        crm, odd = stack.enter_context(HttpMcpServer()), stack.enter_context(HttpMcpServer())
        crm.desk.tools = CRM
        odd.desk.tools, odd.desk.results, odd.desk.lost_page = ODD, FILE_RESULTS, "12"
        write_agent(
            root / "rules", **{name: connection(url=crm.url, **how) for name, how in RULES.items()}
        )
        write_agent(root / "odd", odd=connection(url=odd.url))
        flaky.down = True
        slow.answering.clear()
        stack.callback(slow.answering.set)
        keyed = {"url": web.url, "headers": {"Authorization": "Bearer ${DESK_KEY}"}}
        secrets = 'secrets = ["DESK_KEY"]'
        write_agent(
            root / "all",
            secrets,
            books=connection(url=books),
            shelf=connection(command=LIBRARY),
            web=connection(**keyed, needs_approval=["close_*"]),
            local=connection(command=DESK, env={"DESK_KEY": "${DESK_KEY}"}),
        )
        write_agent(
            root / "narrow",
            secrets,
            web=connection(
                "needs_approval=lambda tool, input: input.get('text') == 'secret'",
                **keyed,
                tools=["echo", "note"],
                effects={"note": "read"},
            ),
        )
        write_agent(
            root / "big",
            big=connection(url=big.url, advertise_tools=False, needs_approval=["close_ticket"]),
        )
        write_agent(
            root / "host",
            files={"host-connections/books.toml": f'url = "{books}"', "tools/borrow.py": BORROW},
        )
        write_agent(
            root / "ailing",
            dead=connection(url=f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"),
            missing=connection(command=["no-such-mcp-server"]),
            keyless=connection(url=web.url),
            flaky=connection(url=flaky.url),
            slow=connection(url=slow.url, connect_timeout=0.3),
            sound=connection(url=big.url, tools=["echo"]),
        )
        helper = {
            "agent.toml": 'tools = ["task"]',
            "subagents/clerk/agent.toml": 'description = "Finds books."\ntools = []',
            "subagents/clerk/instructions.md": "Find.",
            "subagents/clerk/mcp_connections/books.py": connection(url=books, tools=["find"]),
        }
        write_agent(root / "boss", files=helper)
        site = make_site(root, {"DESK_KEY": KEY, "HOST_ONLY": "not for children"})
        stack.callback(site.close)
        yield SimpleNamespace(site=site, web=web, big=big, flaky=flaky, slow=slow)
