"""Each user's messages, calls, sessions and memory are theirs, and reach nobody else."""

from collections import defaultdict
from collections.abc import Iterator

from benchmarks.crashes.evidence import CustomerSession, Evidence, Fault, actions_of, select
from benchmarks.log_rules import Event

_LEAK, _WRONG_SENDER = "data that reached another user", "work under the wrong sender"


def is_sender(principal: str, session: CustomerSession) -> bool:
    if session.user:
        return principal == f"person:{session.user}"
    return principal.partition("#")[0] == "token:backend"


def faults_of(evidence: Evidence) -> Iterator[Fault]:
    own: defaultdict[str, list[str]] = defaultdict(list)
    for session, log in evidence.logged_sessions():
        own[session.user].append(session.session_id)
        yield from _of_senders(session, log, evidence.tool_runs)
    for user, listed in evidence.listed.items():
        yield from ((_LEAK, f"{user} lists {each}") for each in set(listed) - set(own[user]))
        for each in set(own[user]) - set(listed):
            yield "messages lost or doubled", f"{user} does not list {each}"
    yield from _of_memory(evidence)


def _of_senders(
    session: CustomerSession, log: list[Event], tool_runs: dict[str, list[str]]
) -> Iterator[Fault]:
    for data in select(log, "message.received"):
        if "afterApproval" not in data and not is_sender(data["sender"], session):
            yield _WRONG_SENDER, f"{data['text']} is from {data['sender']}"
    for tag in (action["input"]["tag"] for action in actions_of(log)):
        runs, users = tool_runs.get(tag, []), tool_runs.get(f"{tag}:user", [])
        if users != ([session.user] * len(runs) if session.user else []):
            yield _WRONG_SENDER, f"{tag} ran for {users}"


def _of_memory(evidence: Evidence) -> Iterator[Fault]:
    """A note's key is the tag of the call that saved it."""
    saved_in = {
        action["input"]["tag"]: session
        for session, log in evidence.logged_sessions()
        for action in actions_of(log)
        if action["toolName"] == "remember"
    }
    for agent, owner, key in evidence.memory:
        if not ((by := saved_in.get(key)) and by.agent == agent and is_sender(owner, by)):
            yield _LEAK, f"the note {key} belongs to {owner} of {agent}"
    stored = {key for _, _, key in evidence.memory}
    # The tool saves its note before it writes to the ledger.
    for key in (saved_in.keys() & evidence.tool_runs.keys()) - stored:
        yield "memory lost", key
    for session, log in evidence.logged_sessions():
        for data in select(log, "action.result"):
            if (data["toolName"], data["status"]) == ("remember", "completed"):
                for key in data["output"]:
                    by = saved_in.get(key)
                    if not by or (by.agent, by.user) != (session.agent, session.user):
                        yield _LEAK, f"{session.session_id} read the note {key}"
