import base64
import hashlib

from agentserve import File
from agentserve.harness.mcp_client.results import result_of, with_files
from benchmarks.log_rules import broken_rules
from tests.attachments.conftest import MB, STUDIO_KEY, attached, fetch, order, start, unique
from tests.servers import data, error_of, ok


def made(agent, kind, **more):
    events = start(agent, order("make", kind=kind, **more)).settle()
    assert broken_rules(events) == []
    return data(events, "file.created"), data(events, "action.result")[0]


def test_a_file_from_a_temporary_path_is_stored_and_announced(studio):
    [created], result = made(studio, "temporary")
    assert result["output"] == {"file": "totals.csv", "mediaType": "text/csv"}
    assert created == result["files"][0] | {"callId": result["callId"]}
    assert (created["size"], fetch(studio, created).text) == (8, "a,b\n1,2\n")


def test_a_file_is_found_anywhere_in_a_result(studio):
    [created], result = made(studio, "model")
    page = {"file": "page.txt", "mediaType": "text/plain"}
    assert result["output"] == {"title": "March", "pages": [page]}
    assert fetch(studio, created).text == "page"


def test_a_large_file_arrives_whole_and_one_past_the_limit_fails_the_call(studio):
    [created], _ = made(studio, "large", size=5 * MB)
    assert fetch(studio, created).content == bytes(range(256)) * (5 * MB // 256)
    created, result = made(studio, "large", size=7 * MB)
    assert (created, result["status"]) == ([], "failed")
    assert "did run, but its files are past the limits of 100 files and 6 MB" in result["output"]


def test_a_secret_in_a_text_file_is_masked(studio):
    text = fetch(studio, made(studio, "secret")[0][0]).text
    assert text.startswith("key=") and STUDIO_KEY not in text


def test_an_end_user_gets_what_was_made_for_them_and_no_private_file(new_user, logged):
    chat = start(user := new_user(), order("make", kind="mixed"))
    events = chat.settle()
    public, private = logged(chat, "action.result")[0]["files"]
    assert [each["id"] for each in data(events, "file.created")] == [public["id"]]
    assert private["id"] not in str(events)
    assert fetch(user, public).text == "one"
    assert error_of(fetch(user, private)) == (404, "not_found")


def test_a_tool_gets_the_original_of_an_earlier_message(studio):
    file = File(b"\0" + unique().data * (MB // 16), "scan.bin")
    chat = start(studio, "Keep this.", file)
    chat.settle()
    chat.send(order("digest", name="scan.bin")).settle()
    found, missing = data(chat.send(order("digest", name="other")).settle(), "action.result")
    assert found["output"] == hashlib.sha256(file.data).hexdigest()
    assert missing["output"] == "There is no file 'other'. The files are: scan.bin."


def test_a_later_file_cannot_replace_the_one_under_approval(studio):
    chat = start(studio, order("digest", name="note.txt", gated=True), first := unique())
    [asked] = data(chat.settle(), "approval.requested")
    chat.send("This one.", attachments=[unique().as_json()]).settle()
    ok(chat.decide(asked["callId"], "approve"))
    assert chat.wait_for("action.result")["output"] == hashlib.sha256(first.data).hexdigest()


def test_a_command_finds_the_attachments_in_its_workspace(studio, studio_model):
    files = unique(), unique()
    command = "cat attachments/note.txt attachments/note-2.txt"
    [result] = data(
        start(studio, order("shell", command=command), *files).settle(), "action.result"
    )
    assert b"".join(file.data for file in files).decode() in str(result["output"])
    assert "attachments/ folder" in next(
        text for r in studio_model.requests if command in (text := r.messages[0]["text"])
    )


def test_a_subagent_gets_the_files_that_it_is_told_of_and_its_own_reach_the_user(new_user):
    user, wanted = new_user(), unique("a.txt")
    message = order(
        "task", subagent="painter", prompt=f"{order('reverse')} Use a.txt, not data.txt"
    )
    chat = start(user, message, wanted, unique("ta.txt"))
    events = chat.settle()
    [created], [result] = data(events, "file.created"), data(events, "action.result")
    assert created["callId"] == result["callId"]
    assert fetch(user, created).content == wanted.data[::-1]
    assert len(attached(chat)) == 2


def test_a_peer_gets_the_files_that_it_is_told_of_and_its_own_reach_the_user(new_user):
    user, wanted = new_user(), unique("a.txt")
    message = order("framer__send_message", message=f"{order('frame')} Use a.txt")
    events = start(user, message, wanted, unique("other.txt")).settle()
    [created] = data(events, "file.created")
    assert created["url"].startswith("/studio/")
    assert fetch(user, created).content == b"[%s]" % wanted.data
    assert fetch(new_user(), created).status_code == 404


def test_a_direct_call_gives_a_link_in_a_session_and_the_bytes_outside_one(studio):
    [alone] = ok(studio.call("make", {"kind": "temporary"}))["files"]
    assert base64.b64decode(alone["data"]) == b"a,b\n1,2\n"
    chat = start(studio, "Hi")
    chat.settle()
    [linked] = ok(studio.call("make", {"kind": "temporary"}, sessionId=chat.id))["files"]
    assert fetch(studio, linked).text == "a,b\n1,2\n"
    assert data(chat.events(), "file.created")[0]["url"] == linked["url"]


def test_a_route_answers_with_the_file_of_a_tool_that_it_calls(studio):
    response = studio.get("/channels/desk/totals")
    assert (response.text, response.headers["Content-Type"]) == ("a,b\n1,2\n", "text/csv")
    assert response.headers["Content-Disposition"] == "attachment; filename*=utf-8''totals.csv"


def test_the_files_of_an_mcp_result_are_private_unless_they_are_for_the_user():
    resource = {"uri": "file:///tmp/Q1%20report.pdf", "blob": "aGk="}
    blocks = [
        {"type": "image", "mimeType": "image/png", "data": "aGk="},
        {"type": "resource", "resource": resource, "annotations": {"audience": ["user"]}},
        {"type": "image", "mimeType": "image/png", "data": "!"},
    ]
    found = with_files(result_of(blocks, None))
    assert found.files == [
        File(b"hi", None, "image/png", private=True),
        File(b"hi", "Q1 report.pdf"),
    ]
    assert found.output.splitlines()[::2] == [
        "[Attached as file.png: image/png]",
        "[Binary image, not shown: image/png]",
    ]
