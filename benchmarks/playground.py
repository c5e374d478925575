"""How the playground copes with size: `python -m benchmarks.playground`.

One real session is grown to 10,000 events, and its row is copied to make 100,000 sessions. Each
figure is set against the same request on a small session or a short list, in the same run.
It needs Linux and Chromium.
"""

import re
import shutil
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import httpx
import psutil
from playwright.sync_api import Browser, sync_playwright

from agentserve import serve
from agentserve.state import DATABASE_FILE
from agentserve.testing import ModelRequest, ScriptedModel, Step, call, calls, say
from benchmarks.compare.usage import cpu_seconds

AGENT = Path(__file__).parent.parent / "tests/agents/shop"
EVENTS = 10_000
REPEATS = 7
SESSIONS = 100_000
REPLY = "Found **all** orders.\n\n- One is late\n- The rest are not\n\n```python\nship(order)\n```"
COPY = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
INSERT INTO agent_sessions_session (id, key, title, {same})
SELECT printf('ses_0%026d', i), i, 'Order ' || i, {same} FROM n, agent_sessions_session WHERE id = ?
"""


def respond(request: ModelRequest) -> Step:
    if request.messages[-1]["text"] != "Again":
        return say(REPLY)
    return calls(*(call("lookup", order=f"A-{number}") for number in range(500)))


def grow(client: httpx.Client, events: int) -> str:
    sent = client.post("/v1/session", json={"message": "Look"}).json()
    route = f"/v1/session/{sent['sessionId']}"
    while True:
        client.get(f"{route}/stream", params={"until": "idle", "startIndex": sent["startIndex"]})
        if client.get(route).json()["nextIndex"] >= events:
            return str(sent["sessionId"])
        body = {"message": "Again", "continuationToken": sent["continuationToken"]}
        sent = client.post(route, json=body).json()


def multiply(database: Path, session_id: str) -> None:
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        columns = {
            row[1] for row in connection.execute("PRAGMA table_info(agent_sessions_session)")
        }
        same = ", ".join(columns - {"id", "key", "title"})
        connection.execute(COPY.format(same=same), (SESSIONS, session_id))


def median_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        work()
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)


def cpu_ms(browser: Browser, server_pid: int) -> float:
    """Processor time so far, of the server and the browser. Other work on the machine adds none."""
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    server = cpu_seconds(psutil.Process(server_pid))
    return float(server + sum(process["cpuTime"] for process in processes)) * 1000


def open_ms(browser: Browser, server_pid: int, url: str) -> tuple[float, float]:
    """Clock and processor time, from navigation until the last step shows and scripts have run."""
    with browser.new_page() as page:

        def load() -> None:
            page.goto(url)
            assert page.locator(".turn-usage, .total").last.is_visible()

        load()
        before = cpu_ms(browser, server_pid)
        return median_ms(load), (cpu_ms(browser, server_pid) - before) / REPEATS


def list_ms(client: httpx.Client) -> dict[str, float]:
    def ask(**query: str) -> httpx.Response:
        return client.get("/playground/sessions", params=query).raise_for_status()

    version = re.findall(r'name="version" value="(\w+)"', ask().text)[0]
    while "still being indexed" in ask(q="absent").text:
        pass  # Each search indexes more of the copied sessions.
    queries = {
        "Poll of an unchanged list": {"version": version},
        "Status filter that matches nothing": {"status": "approval"},
        "Search that matches nothing": {"q": "absent"},
    }
    return {name: median_ms(partial(ask, **query)) for name, query in queries.items()}


def report(name: str, small: float, large: float) -> None:
    print(f"| {name} | {small:.0f} ms | {large:.0f} ms | {large / small:.1f} |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ScriptedModel(respond=respond) as model:
        env = model.env | {"AGENTSERVE_MODEL": "chat:scripted", "SHOP_DIR": folder}
        with (
            serve(AGENT, env=env | {"DATABASE_URL": ""}, state_root=folder) as server,
            httpx.Client(base_url=f"{server.url}/shop", timeout=60, trust_env=False) as client,
            sync_playwright() as playwright,
        ):
            short, long = grow(client, 1), grow(client, EVENTS)
            few = list_ms(client)
            multiply(Path(folder) / DATABASE_FILE, short)
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            print("| | Small | Large | Ratio |\n|---|--:|--:|--:|")
            for view in ("chat", "trace"):
                url = f"{server.url}/shop/playground?view={view}&sessionId="
                small, large = (open_ms(browser, server.pid, url + s) for s in (short, long))
                report(f"Open the {view}", small[0], large[0])
                report(f"Open the {view}, processor time", small[1], large[1])
            for name, many in list_ms(client).items():
                report(name, few[name], many)


if __name__ == "__main__":
    main()
