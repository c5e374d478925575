import json
import random
from uuid import uuid4

import pytest

from agentserve import File
from tests.attachments.conftest import MB, attached, fetch, on_disk, order, start, unique
from tests.servers import Chat, data, error_of, ok

PNG = b"\x89PNG\r\n\x1a\n" + bytes(8)


def noise(size):
    return File(uuid4().bytes + b"\0" + random.Random(0).randbytes(size - 17), "noise.bin")


def form(*files, field="attachments"):
    return [(field, (file.name, file.data, file.media_type)) for file in files]


def test_json_and_forms_bring_the_same_files_and_the_log_has_only_references(studio):
    files = [unique("Prüfung 報告 €.txt"), noise(2 * MB)]
    chat = start(studio, "Look.", *files)
    chat.settle()
    fields = {"continuationToken": chat.token, "message": "Größer?", "whenBusy": "queue"}
    token = ok(studio.post(chat.path, data=fields, files=form(*files)))["continuationToken"]
    whole = json.dumps({"continuationToken": token, "whenBusy": "queue"})
    ok(studio.post(chat.path, data={"json": whole}, files=form(*files, field="file")))
    refs = attached(chat)
    got = [File(fetch(studio, ref).content, ref["name"], ref["mediaType"]) for ref in refs]
    assert got == files * 3
    assert [ref["size"] for ref in refs] == [32, 2 * MB] * 3
    received = data(chat.events(), "message.received")
    assert [each["text"] for each in received] == ["Look.", "Größer?", ""]
    assert len(json.dumps(received)) < 3000


def test_a_message_may_be_only_a_file_which_then_names_the_session(studio):
    chat = Chat(studio, ok(studio.post("/session", files=form(unique("invoice.txt")))))
    assert data(chat.settle(), "turn.completed")
    assert chat.get()["title"] == "invoice.txt"


@pytest.mark.parametrize(
    ("attachments", "status", "cause"),
    [
        ([{"data": "not base64!"}], 400, "attachments.0: Its data is not base64"),
        (["/etc/passwd"], 400, "must be an object"),
        ([{"data": "", "mimeType": "a/b"}], 400, "use name, mediaType and data"),
        ([{"data": "", "mediaType": "text/plain\r\nX: y"}], 400, "is no media type"),
        ([{"data": ""}] * 4, 413, "The limit is 3 files"),
        ([{"name": "big.bin", "data": "AAAA" * (MB + 1)}], 413, "big.bin is too large"),
        ([], 400, "message: Field required"),
    ],
    ids=range(7),
)
def test_a_bad_attachment_is_refused_with_its_cause(studio, attachments, status, cause):
    response = studio.post("/session", json={"attachments": attachments})
    assert response.status_code == status
    assert cause in response.json()["error"]["message"]


def test_a_form_that_is_cut_short_is_refused(studio):
    whole = studio.build_request("POST", "/session", data={"message": "Hi"}, files=form(unique()))
    kind = {"Content-Type": whole.headers["Content-Type"]}
    response = studio.post("/session", content=whole.read()[:-50], headers=kind)
    assert "cut short" in response.json()["error"]["message"]


def test_a_refused_or_repeated_message_stores_nothing(studio_site, studio):
    file, key = unique(), {"Idempotency-Key": uuid4().hex}
    first = ok(studio.post("/session", files=form(file), headers=key))
    assert ok(studio.post("/session", json={"attachments": [file.as_json()]}, headers=key)) == first
    other = studio.post("/session", files=form(unique()), headers=key)
    assert error_of(other) == (409, "idempotency_conflict")
    stale = {"continuationToken": "http:stale"}
    refused = studio.post(f"/session/{first['sessionId']}", data=stale, files=form(file))
    assert error_of(refused) == (409, "stale_token")
    assert [path.name for path in on_disk(studio_site, file)].count("original") == 1


def test_an_end_user_and_all_visitors_have_an_allowance(studio_site, new_user):
    def refusal(agent):
        response = agent.post("/session", files=form(file := noise(3 * MB)))
        assert error_of(response) == (429, "rate_limited")
        assert not on_disk(studio_site, file)
        return response.json()["error"]["details"]["limit"]

    user, door = new_user(), studio_site.bare_agent("studio")
    chat = start(user, "", noise(2 * MB))
    assert refusal(user) == "userUploads"
    ok(user.delete(chat.path))
    start(user, "", noise(3 * MB))
    one, two = (studio_site.agent("studio", ok(door.post("/visitors"))["token"]) for _ in "12")
    start(one, "", noise(3 * MB))
    assert refusal(two) == "visitorUploads"


@pytest.mark.parametrize("route", ["follow-up", "question"])
def test_an_answer_brings_its_files_to_the_call_that_asked(new_user, logged, route):
    user, file = new_user(), unique()
    chat = start(user, order("ask", question="A photo?"))
    [asked] = data(chat.settle(), "question.requested")
    if route == "question":
        ok(user.post(f"{chat.path}/questions/{asked['callId']}", files=form(file)))
    else:
        chat.send("Here.", attachments=[file.as_json()])
    [answered] = data(chat.settle(), "question.answered")
    assert fetch(user, answered["attachments"][0]).content == file.data
    assert logged(chat, "action.result")[0]["files"] == answered["attachments"]


@pytest.mark.parametrize(
    ("file", "disposition", "media_type"),
    [
        (File(PNG, "a.png"), "inline", "image/png"),
        (File(b"%PDF-1.4", "a.pdf"), "attachment", "application/pdf"),
        (File(b"<script>1</script>", "a.html"), "attachment", "application/octet-stream"),
        (File(b"<svg onload='1'/>", "a.svg"), "attachment", "application/octet-stream"),
        (File(b"alert(1)", "a.js"), "attachment", "application/octet-stream"),
    ],
    ids=range(5),
)
def test_a_download_can_never_run_as_a_page(studio, file, disposition, media_type):
    headers = fetch(studio, attached(start(studio, "", file))[0]).headers
    assert headers["Content-Disposition"] == f'{disposition}; filename="{file.name}"'
    assert (headers["Content-Type"], headers["X-Content-Type-Options"]) == (media_type, "nosniff")
    assert headers["Content-Security-Policy"] == "default-src 'none'; sandbox"


def test_a_download_is_for_those_who_may_read_the_session(studio_site, studio, new_user):
    user = new_user()
    [ref] = attached(start(user, "", file := unique()))
    widget = fetch(user, ref, headers={"Origin": "https://studio.example"})
    assert widget.content == file.data
    assert widget.headers["Access-Control-Allow-Origin"] == "https://studio.example"
    assert error_of(fetch(studio_site.bare_agent("studio"), ref)) == (401, "unauthenticated")
    for other in (new_user(), studio):
        assert error_of(fetch(other, ref)) == (404, "not_found")
    elsewhere = {"url": ref["url"].replace("/studio/", "/framer/")}
    assert error_of(fetch(user, elsewhere)) == (404, "not_found")


def test_a_channel_passes_on_the_files_of_a_form_or_of_json(studio):
    files, route = [unique("Päckchen.txt"), noise(2 * MB)], "/channels/desk/claim"
    as_form = studio.post(route, data={"text": "Broken."}, files=form(*files, field="photos"))
    as_json = studio.post(route, json={"text": "", "photos": [each.as_json() for each in files]})
    for response in (as_form, as_json):
        chat = Chat(studio, ok(response) | {"continuationToken": ""})
        refs = attached(chat)
        assert [File(fetch(studio, ref).content, ref["name"]) for ref in refs] == files


def test_the_mcp_endpoint_takes_files_and_reports_those_that_were_made(studio):
    file = unique()
    message = order("task", subagent="painter", prompt=f"{order('reverse')} on note.txt")
    arguments = {"message": message, "attachments": [file.as_json()]}
    params = {"name": "send_message", "arguments": arguments}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    accept = {"Accept": "application/json, text/event-stream"}
    text = studio.post("/mcp", json=request, headers=accept).text
    answer = json.loads(text.rpartition("data: ")[2])
    [made] = answer["result"]["structuredContent"]["files"]
    assert studio.get(made["url"]).content == file.data[::-1]


def test_an_end_users_file_is_refused_when_the_disk_is_nearly_full(studio_site):
    script = """
from unittest.mock import patch
from agentserve import File
from agentserve.web.errors import Refusal
from sessions.attachments import storage, uploads
from sessions.ids import new_id
from sessions.models import StoredFile

assert storage.free_bytes() > 0
for left in (512 * 2**20, 512 * 2**20 - 1):
    files = {new_id("file"): File(b"abc", "a.txt")}
    try:
        with patch.object(storage, "free_bytes", return_value=left + 3):
            with uploads.stored("studio", "visitor:nearly-full", files):
                print("taken")
    except Refusal as refusal:
        print(refusal.status, StoredFile.objects.filter(id__in=files).count(), refusal)
"""
    assert studio_site.manage("shell", "-v0", "-c", script).splitlines() == [
        "taken",
        "429 0 attachments: No more files can be accepted now. Send the message without them.",
    ]
