"""Reads what the server holds once the kills are over."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import httpx

from benchmarks.crashes.customers import Headers
from benchmarks.crashes.evidence import Evidence, Spend, files_of
from benchmarks.crashes.server import RestartingServer

_SPEND = """
SELECT session_id, turn_uid, top_agent, sender, at, usd, input_tokens, output_tokens, cut_off,
    claim = 'stopped' OR claim <> '' AND claim IN (SELECT claim FROM agent_sessions_session)
FROM agent_sessions_spend ORDER BY at
"""


def read_through_api(evidence: Evidence, victim: RestartingServer, agents: list[str]) -> None:
    """Only under `dev` may a token read the whole of others' sessions. End users gain nothing."""
    victim.restart(dev=True)
    staff = victim.staff
    with httpx.Client(base_url=victim.url, trust_env=False, timeout=60) as http:
        for agent in agents:
            for session_id in _listed(http, agent, staff.backend):
                route = f"/{agent}/v1/session/{session_id}/events?format=json"
                answer = http.get(route, headers=staff.backend).raise_for_status()
                evidence.logs[session_id] = answer.json()["events"]
        for session, log in evidence.logged_sessions():
            owner = staff.acting_for(session.user)
            if session.user and session.user not in evidence.listed:
                evidence.listed[session.user] = _listed(http, session.agent, owner)
            for file_id, url in {file["id"]: file["url"] for file in files_of(log)}.items():
                answer = http.get(url, headers=owner)
                evidence.downloads[file_id] = answer.content if answer.is_success else None


def read_tables(evidence: Evidence, state_root: Path, database_url: str) -> None:
    """No route lists the ledger's rows, or everybody's memory."""
    if database_url:
        import psycopg

        connection: Any = psycopg.connect(database_url)
    else:
        connection = sqlite3.connect(state_root / "db.sqlite3")
    with closing(connection):
        for session, turn, agent, sender, at, *rest in connection.execute(_SPEND):
            moment = datetime.fromisoformat(at).replace(tzinfo=UTC) if isinstance(at, str) else at
            evidence.spend.append(Spend(session, turn, agent, sender, moment.timestamp(), *rest))
        evidence.memory += connection.execute("SELECT agent, owner, key FROM memory_entry")


def _listed(http: httpx.Client, agent: str, headers: Headers) -> list[str]:
    found, cursor = list[str](), ""
    while cursor is not None:
        answer = http.get(f"/{agent}/v1/sessions", params={"cursor": cursor}, headers=headers)
        page = answer.raise_for_status().json()
        found += (session["sessionId"] for session in page["sessions"])
        cursor = page["next"]
    return found
