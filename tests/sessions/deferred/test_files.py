"""A call that waited with `wait=False` has the files as they were when it was asked for."""

from agentserve.testing import call, say
from tests.servers import eventually, ok
from tests.sessions.deferred.steps import PENDING, heard, refund, requested
from tests.sessions.scripted_agents import field, parked, replies, settled


def copies(site, chat):
    return list(site.state_root.glob(f"workspaces/office/{chat.id}.*"))


def test_the_call_sees_the_old_files_and_neither_sides_changes_are_lost(
    office_site, office, scripts, name
):
    scripts.plan(name, call("stamp"), PENDING, say("Noted."), say("Stamped."))
    chat = office.start(name, workspaceFiles={"bills/a": "10", "bills/b": "20", "draft": "?"})
    call_id = requested(chat)
    settled(chat.send("More", workspaceFiles={"bills/b": "9999", "bills/c": "30"}))
    ok(chat.decide(call_id, "approve"))

    assert field(settled(chat), "action.result", "output") == [{"a": "10", "b": "20"}]
    workspace = office_site.state_root / "workspaces" / "office" / chat.id
    files = (path for path in workspace.rglob("*") if path.is_file())
    aside = f"approved-calls/{call_id}/bills/b"
    assert {path.relative_to(workspace).as_posix(): path.read_text() for path in files} == {
        "bills/a": "10 paid",
        "bills/b": "9999",
        "bills/c": "30",
        aside: "20 paid",
        "receipt": "Thanks",
    }
    assert aside in heard(scripts, name)[-1]
    eventually(lambda: not copies(office_site, chat))


def test_the_copy_goes_with_a_stop_and_with_its_session(office_site, office, scripts, name):
    scripts.plan(name, *[refund(name), PENDING] * 2)
    chat = office.start(name, workspaceFiles={"card": "4242"})
    assert requested(chat) and copies(office_site, chat)
    ok(chat.post("/stop", cancelApprovals=True))
    eventually(lambda: not copies(office_site, chat))
    assert requested(chat.send("Again")) and copies(office_site, chat)
    ok(office.delete(chat.path))
    assert not list(office_site.state_root.rglob(f"*{chat.id}*"))


def test_in_a_directory_that_sessions_share_the_turn_waits(office_site, scripts, name):
    chat = scripts.start(office_site.agent("shared"), name, refund(name), say("Paid."))
    ok(chat.decide(*parked(chat), "approve"))
    assert replies(settled(chat)) == ["Paid."]
