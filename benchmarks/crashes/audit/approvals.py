"""An approval names the people who gave it, and has the input that they chose.

`log_rules` checks that it was decided once, and `sessions` how often and with what the call ran.
"""

from collections.abc import Iterator

from benchmarks.crashes.evidence import CustomerSession, Fault, actions_of, select
from benchmarks.crashes.server import FINANCE
from benchmarks.crashes.till import ASKED_CENTS, NEED_APPROVAL, NEED_TWO
from benchmarks.log_rules import Event


def faults_of(session: CustomerSession, log: list[Event]) -> Iterator[Fault]:
    resolved = {data["callId"]: data for data in select(log, "approval.resolved")}
    for action in actions_of(log):
        call_id, tool, tag = action["callId"], action["toolName"], action["input"]["tag"]
        if tool not in NEED_APPROVAL:
            continue
        decided, cents = resolved.get(call_id, {}), session.edited.get(call_id, ASKED_CENTS)
        if decided.get("decision") != "approve":
            continue
        if decided.get("input", {}).get("cents", ASKED_CENTS) != cents:
            yield "decisions lost", f"{tag} lacks its edit"
        principals = (decided["by"], *decided.get("earlierApprovers", ()))
        names = {each.removeprefix("token:").partition("#")[0] for each in principals}
        if names != set(FINANCE[: 1 + (tool in NEED_TWO)]):
            yield "approvals by the wrong people", f"{tag}: {principals}"
