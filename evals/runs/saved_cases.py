"""Makes an eval case of a stored session, for the API and the admin."""

import json
from collections.abc import Sequence

from agentserve.access.callers import Caller
from agentserve.catalog import Mount
from agentserve.config import get_config
from agentserve.web.errors import Refusal
from evals import case_writer
from evals.case_files import attachments_of, fixture_path
from evals.runs.message_inputs import sent_with_messages
from evals.runs.schemas import CaseFile, NewCase, SavedCase
from sessions.attachments import storage
from sessions.log.records import read_records
from sessions.models import Feedback, Session
from sessions.ownership import visible_feedback


def writes_cases(mount: Mount, caller: Caller) -> bool:
    """A generation never changes, and a server in production does not edit its own code."""
    on_disk = mount.project is not None and not mount.deployed
    return get_config().dev and on_disk and caller.can("run_evals")


def save_session(
    caller: Caller, mount: Mount, session: Session, wish: NewCase, tags: Sequence[str] = ("saved",)
) -> SavedCase:
    """The caller must already be known to have the right to read the session."""
    while session.subagent and session.parent:  # Only its parent can be sent a message.
        session = session.parent
    sent = sent_with_messages(session, with_claims=caller.can("users"))
    if any("channel_state" in each for each in sent.values()):
        caller.require("run_evals")  # A channel's state is not for its caller to read.
    events = [json.loads(r.line()) for r in read_records(session.id, 0, private=False)]
    name = wish.name.strip().removesuffix(".py")
    written = wish.write and writes_cases(mount, caller)
    try:
        name = name or case_writer.default_name(events, wish.turn_id)
        source = case_writer.case_source(
            events, sent, _complaints(caller, session), wish.turn_id, tags
        )
        attached = attachments_of(events, wish.turn_id)
        files = [CaseFile(**dict(file), path=fixture_path(file)) for file in attached]
        if written:
            fixtures = {file.path: storage.load(file).data for file in files}
            case_writer.save_case(mount.loaded().root, name, source, fixtures)
    except case_writer.CannotWrite as error:
        raise Refusal("invalid_request", str(error)) from None
    return SavedCase(
        case_id=name, path=f"evals/{name}.py", written=written, source=source, files=files
    )


def _complaints(caller: Caller, session: Session) -> dict[str, list[str]]:
    """Return the turns that were rated down, each with its comments."""
    found: dict[str, list[str]] = {}
    for each in visible_feedback(caller, session).filter(rating=Feedback.Rating.DOWN):
        found.setdefault(each.turn_uid, []).extend(filter(None, [each.comment]))
    return found
