"""Checks what is stored against what clients were told, and what the tools and the model did."""

from collections.abc import Iterator

from benchmarks.crashes.audit import approvals, budgets, end_users, files, sessions
from benchmarks.crashes.evidence import Evidence, Fault

FAULTS = (
    "messages lost or doubled",
    "streamed events missing or changed",
    "writes repeated",
    "finished steps repeated",
    "results that misstate what ran",
    "sessions stuck",
    "turns failed",
    "log rules broken",
    "errors of the server",
    "decisions lost",
    "approvals by the wrong people",
    "calls run with an input that was not approved",
    "work under the wrong sender",
    "data that reached another user",
    "memory lost",
    "spend lost or doubled",
    "reservations left behind",
    "budgets not held",
    "files lost or changed",
)
# The statuses with which the server may refuse each kind of `Probe`.
_REFUSALS = {
    "approvals by the wrong people": (403, 404),
    "data that reached another user": (404,),
    "budgets not held": (429,),
}


def audit(evidence: Evidence) -> Iterator[Fault]:
    known = {session.session_id for session in evidence.sessions} - {""}
    yield from (("messages lost or doubled", each) for each in known ^ evidence.logs.keys())
    yield from (("errors of the server", error) for error in evidence.server_errors)
    for session in evidence.sessions:
        if session.error:
            yield "errors of the server", f"{session.session_id} {session.error}"
        if session.stuck and session.session_id not in evidence.logs:
            yield "sessions stuck", f"{session.user} got no answer to a first message"
        for probe in session.probes:
            if probe.status not in _REFUSALS[probe.kind]:
                yield probe.kind, f"{probe.about}: {probe.status}"
    for session, log in evidence.logged_sessions():
        for kind, about in (
            *sessions.faults_of(session, log, evidence.tool_runs, evidence.model, evidence.kills),
            *approvals.faults_of(session, log),
            *files.faults_of(session, log, evidence.downloads),
        ):
            yield kind, f"{session.session_id} {about}"
    yield from end_users.faults_of(evidence)
    yield from budgets.faults_of(evidence)
