"""How the admin copes with size: `python -m benchmarks.console`.

A real server answers each page with 100 sessions in its database, then with 100,000. Each session
has one turn in the last 30 days, and an end user of its own. Every tenth has an approval and a
rating. With DATABASE_URL set, it runs in a scratch database on that PostgreSQL server. It needs
Chromium.
"""

import os
import random
import shutil
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import httpx
from django.apps import apps
from django.db import connection
from django.test import Client
from playwright.sync_api import sync_playwright

from agentserve import bootstrap, serve
from agentserve.sdk import events
from agentserve.testing import ScriptedModel
from benchmarks.databases import scratch_database

AGENT = Path(__file__).parent.parent / "tests/agents/shop"
FEW, MANY = 100, 100_000
REPEATS = 7
SESSIONS = "/admin/agent_sessions/session/"
END_USERS = "/admin/deployments/enduser/"
PAGES = {
    "Dashboard, 24 hours": "/admin/",
    "Dashboard, 30 days": "/admin/?range=30d",
    "Spend, 30 days": f"/admin/spend/?first={datetime.now(UTC) - timedelta(days=29):%F}",
    "Inbox": "/admin/approvals/",
    "Sessions": SESSIONS,
    "Sessions, filtered": f"{SESSIONS}?agent=agent-1&status=idle",
    "Sessions, searched": f"{SESSIONS}?q=order+7",
    "Sessions, rated down": f"{SESSIONS}?feedback=down",
    "End users": END_USERS,
    "End users, searched by id": f"{END_USERS}?q=u70",
    "End users, searched by name": f"{END_USERS}?q=customer+7",
    "One end user": f"{END_USERS}1/change/",
    "Turns": "/admin/agent_sessions/turn/",
    "Approvals": "/admin/agent_sessions/approval/",
}
REPLY = "Found **all** orders.\n\n- One is late\n- The rest are not\n\n```python\nship(order)\n```"


def insert(model_name: str, rows: list[dict[str, Any]], app: str = "agent_sessions") -> None:
    model = apps.get_model(app, model_name)
    model.objects.bulk_create((model(**row) for row in rows), batch_size=2000)


def session_row(session_id: str, **fields: Any) -> dict[str, Any]:
    idle = {"channel": "http", "owner": "loopback", "status": "waiting", "waiting_for": "message"}
    return idle | {"id": session_id, "key": session_id, "agent": "shop"} | fields


def add_sessions(numbers: range) -> None:
    chance, now = random.Random(numbers.start), datetime.now(UTC)
    sessions, turns, calls, approvals = [], [], [], []
    users, notes, ratings = [], [], []
    for done, number in enumerate(numbers):
        session_id, agent = f"ses_{number:027}", f"agent-{number % 5}"
        at = now - timedelta(days=29) * (1 - done / len(numbers))
        owner = f"person:u{number}"
        sessions.append(session_row(session_id, agent=agent, owner=owner, title=f"Order {number}"))
        user = {"agent": agent, "principal": owner, "name": f"Customer {number}"}
        users.append(user | {"created_at": at, "last_seen_at": at})
        notes.append({"agent": agent, "owner": owner, "key": "size", "value": '"large"'})
        of_session = {"session_id": session_id, "created_at": at}
        failed = chance.random() < 0.03
        turn = {
            "uid": f"turn_{number:027}",
            "agent": agent,
            "first_index": 0,
            "state": "failed" if failed else "completed",
            "failure": "model_error" if failed else "",
            "ended_at": at,
            "run_ms": round(chance.lognormvariate(7.5, 0.7)),
            "input_tokens": chance.randrange(4000),
            "cost_usd": chance.random() / 50,
        }
        turns.append(of_session | turn)
        paid = {
            "turn_uid": turn["uid"],
            "input_tokens": turn["input_tokens"],
            "usd": turn["cost_usd"],
        }
        ids = {"id": f"spend_{number:027}", "top_id": session_id, "session_id": session_id}
        calls.append(ids | paid | {"agent": agent, "top_agent": agent, "sender": owner, "at": at})
        if number % 10 == 0:
            approval = {
                "kind": "approval",
                "tool_name": "refund",
                "input": f'{{"order": {number}}}',
                "decision": "approve" if number % 100 else "",
                "decided_at": at if number % 100 else None,
                "expires_at": now + timedelta(days=1),
            }
            approvals.append(of_session | approval)
            rated = {"session_id": session_id, "turn_uid": turn["uid"], "updated_at": at}
            rating = "up" if number % 30 else "down"
            ratings.append(rated | {"agent": agent, "sender": owner, "rating": rating})
    insert("Session", sessions)
    insert("Turn", turns)
    insert("Spend", calls)
    insert("Approval", approvals)
    insert("Feedback", ratings)
    insert("EndUser", users, "deployments")
    insert("Entry", notes, "memory")
    if connection.vendor == "postgresql":  # Autovacuum would have done so by this size.
        connection.cursor().execute("VACUUM ANALYZE")


def turn_events(number: int) -> list[events.EventData]:
    """Ten events: a message, a tool call, and a reply with Markdown and code."""
    call: dict[str, Any] = {"call_id": f"call_{number}", "tool_name": "lookup"}
    spent: dict[str, Any] = {"usage": events.Usage(), "cost_usd": 0.01}
    reply = f"msg_{number}"
    return [
        events.MessageReceived(text="Where are my orders?"),
        events.TurnStarted(model="scripted", generation=""),
        events.ActionsRequested(actions=[events.Action(**call, input={"order": number})]),
        events.ActionStarted(**call),
        events.ActionResult(**call, status="completed", is_error=False, output={"cents": 1200}),
        events.MessageAppended(message_id=reply, delta=REPLY[:30]),
        events.MessageAppended(message_id=reply, delta=REPLY[30:]),
        events.MessageCompleted(
            message_id=reply, text=REPLY, finish_reason="stop", model="", duration_ms=1, **spent
        ),
        events.TurnCompleted(result=REPLY, output=None, **spent),
        events.SessionWaiting(reason="message"),
    ]


def add_transcript(turns: int) -> str:
    session_id = f"ses_of_{turns}_turns"
    log = [data for number in range(turns) for data in turn_events(number)]
    insert("Session", [session_row(session_id, next_index=len(log))])
    shared = {"session_id": session_id, "at": datetime.now(UTC)}
    rows = [{"index": i, "type": e.type, "data": e.model_dump_json()} for i, e in enumerate(log)]
    insert("Event", [shared | row for row in rows])
    return f"{SESSIONS}{session_id}/change/"


def signed_in_cookies() -> dict[str, str]:
    client = Client()
    root = apps.get_model("auth", "User").objects.create_superuser("root")
    client.force_login(root, "django.contrib.auth.backends.ModelBackend")
    return {name: cookie.value for name, cookie in client.cookies.items()}


def best_ms(work: Callable[[], object]) -> float:
    """The best run is the one that other work on the machine disturbed least."""
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        work()
        times.append((time.perf_counter() - began) * 1000)
    return min(times)


def pages_ms(client: httpx.Client) -> dict[str, float]:
    def fetch(path: str) -> None:
        client.get(path).raise_for_status()

    while "still being indexed" in client.get(PAGES["Sessions, searched"]).text:
        pass  # Each search indexes more of the inserted sessions.
    return {name: best_ms(partial(fetch, path)) for name, path in PAGES.items()}


def transcripts_ms(url: str, cookies: dict[str, str], paths: list[str]) -> list[float]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.context.add_cookies([{"name": n, "value": v, "url": url} for n, v in cookies.items()])

        def load(path: str) -> None:
            page.goto(url + path)
            page.locator(".c-note").last.wait_for()

        return [best_ms(partial(load, path)) for path in paths]


def report(name: str, small: float, large: float) -> None:
    print(f"| {name} | {small:.0f} ms | {large:.0f} ms | {large / small:.1f} |", flush=True)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        scratch_database(os.environ.get("DATABASE_URL")) as database,
        ScriptedModel() as model,
    ):
        os.environ.update(AGENTSERVE_STATE_ROOT=folder, DATABASE_URL=database)
        bootstrap.prepare()
        cookies = signed_in_cookies()
        add_sessions(range(FEW))
        env = model.env | {"AGENTSERVE_MODEL": "chat:scripted"}
        with (
            serve(AGENT, env=env) as server,
            httpx.Client(base_url=server.url, cookies=cookies, timeout=60, trust_env=False) as http,
        ):
            few = pages_ms(http)
            add_sessions(range(FEW, MANY))
            print(f"| {connection.vendor} | Small | Large | Ratio |\n|---|--:|--:|--:|")
            for name, many in pages_ms(http).items():
                report(name, few[name], many)
            paths = [add_transcript(1), add_transcript(1000)]
            short, long = transcripts_ms(server.url, cookies, paths)
            report("Transcript of 10 and of 10,000 events, in Chromium", short, long)


if __name__ == "__main__":
    main()
