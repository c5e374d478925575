"""Channels, hooks and their deliveries. One file, so that they share one server."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from agentserve.testing import say
from tests.channels_app.ticket_system import AGENTS, LOG, PAGER_TOKEN, SECRET, sign
from tests.cli.shell import agentserve
from tests.console.admin.staff import words
from tests.deployments.operator import INSTRUCTIONS, packed
from tests.servers import data, error_of, eventually, ok

DRY, LIVE = {"X-Agent-Eval": "dry"}, {"X-Agent-Eval": "live"}
FORM = "application/x-www-form-urlencoded"
PROXIED = {"X-Forwarded-For": "203.0.113.9"}


class TestRoutes:
    def test_a_ticket_is_answered_where_it_came_from_and_keeps_its_session(self, desk):
        first = desk.deliver("one", message="Hi")
        assert first.status_code == 202
        assert desk.wait_for("posted", "one")[0]["text"] == "Re: Hi"
        chat = desk.chat(desk.deliver("one", message="charge one"))

        assert first.json()["sessionIds"] == [chat.id]
        assert desk.wait_for("charged", "one")[0]["state"]["message"] == "charge one"
        assert (chat.get()["channel"], chat.token) == ("tickets", "tickets:ticket:one")
        chat.settle()
        chat.send("By HTTP")
        assert desk.wait_for("posted", "one", 3)[-1]["text"] == "Re: By HTTP"

    @pytest.mark.parametrize("method", ["POST", "PUT", "PATCH"])
    def test_json_and_forms_give_the_same_typed_body(self, desk, method):
        note = {"text": "é & ü", "stars": 3, "tags": ["a"]}
        upload = {"data": {"stars": 3, "tags": "a"}, "files": {"text": "\ufeffé & ü".encode()}}
        curl = {"content": json.dumps(note), "headers": {"Content-Type": FORM}}
        for how in ({"json": note}, {"data": note}, upload, curl):
            answer = desk.api.request(method, "/channels/forms/notes/7/", **how)
            assert ok(answer) == {"method": method, "number": 7, **note}

    def test_a_route_reads_its_query_and_chooses_its_answer(self, desk):
        found = desk.api.get("/channels/forms/notes/latest", params={"q": "<b>", "limit": 2})
        assert (found.text, found.headers["X-Found"]) == ("<b> x2", "1")
        assert found.headers["Content-Type"].startswith("text/plain")
        assert desk.api.head("/channels/forms/notes/latest?q=a").status_code == 200
        assert desk.api.delete("/channels/forms/notes/1").status_code == 204

    @pytest.mark.parametrize(
        ("request_line", "body", "status", "said"),
        [
            ("POST forms/notes/1", b'{"stars": "many"}', 400, "text: Field required"),
            ("POST forms/notes/x", b'{"text": ""}', 400, "number:"),
            ("POST forms/notes/1", b"{", 400, "not valid JSON"),
            ("POST forms/notes/1", b"\xff\x00", 400, "not valid JSON"),
            ("POST forms/notes/1", b"[" * 100 + b"]" * 100, 400, "nested deeper"),
            ("GET forms/notes/latest", b"", 400, "q: Field required"),
            ("GET forms/ask", b"", 405, "takes POST"),
            ("POST forms/nowhere", b"", 404, "POST /ask"),
            ("POST form", b"", 404, "did you mean 'forms'"),
            ("POST forms/ask", b'{"message": " "}', 400, "empty"),
        ],
    )
    def test_a_bad_request_is_told_what_is_wrong(self, desk, request_line, body, status, said):
        method, path = request_line.split()
        refused = desk.api.request(method, f"/channels/{path}", content=body)
        assert error_of(refused)[0] == status and said in refused.json()["error"]["message"]

    def test_a_route_waits_for_its_turn_or_for_the_approval_that_holds_it(self, desk):
        def ask(message, key):
            body = json.dumps({"message": message, "key": key})
            return ok(desk.api.post("/channels/forms/ask", content=body))

        odd = "\x00\ud800" + "k" * 600
        assert ask("Ping \ud800", odd)["text"] == "Re: Ping \ufffd"
        assert [ask("Ping", key)["created"] for key in (odd, f"{odd}!")] == [False, True]
        desk.model.add(say("Half a", finish="length"))
        cut = ask("Tell me all", "cut off")
        assert (cut["status"], cut["text"]) == ("failed", "Half a")
        assert ask("refund asked", "parked")["waiting_for"] == "approval"
        behind = ask("Any news?", "parked")
        assert behind["status"] == "waiting" and "An approval is pending" in behind["notice"]

    def test_messages_to_a_busy_session_coalesce_or_interrupt(self, desk):
        chat = desk.chat(desk.deliver("busy", message="charge busy busy"))
        desk.wait_for("charged", "busy")
        for text in ("A", "B"):
            desk.deliver("busy", message=text, when_busy="coalesce")
        desk.site.open_gate("busy")
        posts = desk.wait_for("posted", "busy", 2)
        assert [(post["text"], post["to"]) for post in posts] == [
            ("Re: charged", "charge busy busy"),
            ("Re: A + B", "B"),
        ]
        desk.deliver("busy", message="refund busy")
        chat.wait_for("approval.requested")
        desk.deliver("busy", message="Never mind", when_busy="interrupt")
        assert chat.wait_for("approval.resolved")["decision"] == "cancel"

    def test_call_tool_is_no_way_round_an_approval(self, desk):
        path, body = "/channels/forms/tool/refund", {"about": "gated"}

        refused = desk.site.agent("desk", desk.token).post(path, json=body)
        assert "needs approval" in refused.json()["error"] and not desk.did("refunded", "gated")
        assert ok(desk.api.post(path, json=body)) == {"result": "refunded"}

    def test_routes_show_in_info_and_openapi(self, desk):
        info = ok(desk.api.get("/info"))
        [tickets] = [each for each in info["channels"] if each["id"] == "tickets"]
        assert tickets["routes"][0]["bodySchema"]["required"] == ["id"]
        assert info["hooks"] == [{"name": "watch.count", "events": ["turn.completed"]}]
        document = ok(desk.api.get("/openapi.json"))
        notes = document["paths"]["/v1/channels/forms/notes/{number}"]
        assert set(notes) == {"put", "patch", "post", "delete"}
        name = notes["put"]["requestBody"]["content"][FORM]["schema"]["$ref"].rpartition("/")[2]
        assert document["components"]["schemas"][name]["required"] == ["text"]
        assert document["components"]["securitySchemes"]["channel_tickets"]["name"] == "X-Proof"


class TestAuth:
    def test_the_signature_is_of_the_raw_bytes_and_is_checked_first(self, desk):
        odd = b'{ "id" :"raw",\r\n "message":"caf\\u00e9", "pad": "' + b"x" * 3_000_000 + b'"}'
        assert desk.post(odd, headers=PROXIED).status_code == 202
        assert desk.wait_for("posted", "raw")[0]["text"] == "Re: café"

        for proof in ("", sign(b"other"), "sha256=é".encode("latin1")):
            refused = desk.post(b"not JSON", "unproven", {"X-Proof": proof})
            assert error_of(refused) == (401, "unauthenticated")
        assert desk.api.post("/channels/tickets/nowhere").status_code == 401
        assert desk.rows("unproven") == []

    def test_a_channels_credential_opens_its_routes_only(self, desk):
        pager = desk.site.agent("desk", PAGER_TOKEN)
        assert ok(pager.post("/channels/pager")) == {"principal": "channel:pager"}
        assert desk.api.post("/channels/pager").status_code == 401
        assert pager.get("/sessions").status_code == 401
        assert pager.delete("/channels/forms/notes/1").status_code == 401

    def test_with_no_auth_the_servers_policy_holds(self, desk):
        for headers in (PROXIED, {"Origin": "https://elsewhere.example"}):
            assert desk.api.delete("/channels/forms/notes/1", headers=headers).status_code == 401

    def test_a_function_names_the_owner_and_what_it_read_is_not_stored(self, desk):
        def visit(query):
            headers = {"X-Name": "annabel", "X-Hub-Signature": "abcdef", "X-Weather": "sunny"}
            return desk.api.post(f"/channels/guest?{query}", content="Hi", headers=headers)

        assert [visit(query).status_code for query in ("", "pass=wrong")] == [401, 401]
        admitted = visit("pass=open-sesame&floor=3")
        assert ok(admitted)["owner"] == "guest:annabel"
        page = desk.read(admitted.headers["X-Agent-Delivery"])
        assert "sunny" in page and "floor=3" in page
        assert not any(word in page for word in ("open-sesame", "x-name", "abcdef"))


class TestInbox:
    def test_repeats_are_dropped_even_when_they_come_at_once(self, desk):
        with ThreadPoolExecutor() as pool:
            answers = list(pool.map(lambda _: desk.deliver("twice", "d-twice").json(), range(4)))

        assert sorted(answer["duplicate"] for answer in answers) == [False, True, True, True]
        assert len({answer["deliveryId"] for answer in answers}) == 1
        assert len(desk.did("received", "twice")) == 1
        assert desk.row("d-twice")["repeats"] == "3"

    def test_first_messages_for_one_key_share_a_session(self, desk):
        with ThreadPoolExecutor() as pool:
            answers = pool.map(lambda n: desk.deliver("race", message=f"M{n}").json(), range(5))
            assert len({answer["sessionIds"][0] for answer in answers}) == 1
        desk.wait_for("posted", "race", 5)

    def test_a_repeat_gets_the_first_answer_and_another_body_a_conflict(self, desk):
        def put(text):
            key = {"Idempotency-Key": "same"}
            return desk.api.put("/channels/forms/notes/2", json={"text": text}, headers=key)

        assert put(5).status_code == 400
        assert ok(put("a")) == ok(put("a"))
        assert error_of(put("b")) == (409, "idempotency_conflict")

    def test_a_failed_delivery_runs_again_and_repeats_nothing_that_it_finished(self, desk):
        fields = {"route": "fail", "message": "Again", "charge": "", "archive": ""}
        failed = desk.deliver("again", "d-again", **fields)
        assert error_of(failed) == (500, "internal_error") and "closed" not in failed.text
        assert "closed to [secret TICKETS_SECRET]" in desk.row("d-again", status="failed")["reason"]

        desk.site.open_gate("again")
        chat = desk.chat(desk.deliver("again", "d-again", **fields))
        assert len(data(chat.settle(), "message.received")) == 1
        assert len(desk.did("received", "again")) == 2
        assert len(desk.did("charged", "again")) == len(desk.wait_for("archived", "again")) == 1
        assert SECRET not in desk.site.server.log

    def test_the_log_says_why_one_was_skipped(self, desk):
        skipped = desk.deliver("spam", "d-spam", route="skip", message="<script>x</script>").json()
        assert (skipped["status"], skipped["reason"]) == ("skipped", "It is spam.")
        page = desk.operator.get(f"{desk.page(skipped['deliveryId'])}change/")
        assert "It is spam." in page.text and "&lt;script&gt;x" in page.text
        assert "x-proof" not in page.text and "sha256=" not in page.text

    def test_erasing_a_session_erases_what_came_and_went_for_it(self, desk):
        chat = desk.chat(desk.deliver("private", "d-private"))
        desk.row(chat.id, kind="event", status="done")
        ok(desk.api.delete(chat.path))
        assert desk.rows("d-private") == desk.rows(chat.id) == []


class TestOutbox:
    def test_a_failing_post_is_retried_in_order_with_no_second_model_call(self, desk):
        desk.deliver("order", message="First of two", reply="flaky")
        chat = desk.chat(desk.deliver("order", message="Second of two"))

        posts = desk.wait_for("posted", "order", 2)
        assert [post["to"] for post in posts] == ["First of two", "Second of two"]
        assert desk.asked("First of two") == 1 and len(desk.did("typing", "order")) == 2
        assert [row["attempts"] for row in desk.rows(chat.id, kind="event")] == ["3", "1"]

    def test_one_session_does_not_wait_for_another(self, desk):
        desk.deliver("slow", reply="hang")
        desk.wait_for("typing", "slow")
        desk.deliver("quick")
        desk.wait_for("posted", "quick")
        assert desk.did("posted", "slow") == []
        desk.site.open_gate("slow")

    def test_an_operator_retries_what_gave_up_and_replays_what_ended(self, desk):
        sent = desk.deliver("down", message="While down", reply="down")
        chat = desk.chat(sent)
        failed = desk.row(chat.id, kind="event", status="failed")
        assert failed["reason"] == "Gave up after 4 attempts. ConnectionError: The desk is down."
        assert "Re: While down" in desk.read(failed["uid"])
        assert desk.staff("viewer").submit(f"{desk.page(failed['uid'])}retry/").status_code == 403

        desk.site.open_gate("down")
        desk.press(failed["uid"], "retry")
        desk.row(failed["uid"], status="done")
        assert "nothing to retry" in words(desk.press(failed["uid"], "retry"))
        assert (len(desk.did("posted", "down")), desk.asked("While down")) == (1, 1)

        desk.press(sent.json()["deliveryId"], "replay")
        desk.wait_for("posted", "down", 2)
        assert desk.asked("While down") == 2

    def test_giving_up_holds_up_neither_the_turn_nor_the_next_post(self, desk):
        desk.deliver("closed", message="upset the hook", reply="refused")
        chat = desk.chat(desk.deliver("closed", message="Later"))

        assert [post["to"] for post in desk.wait_for("posted", "closed")] == ["Later"]
        assert desk.row(chat.id, kind="event", status="failed")["attempts"] == "1"
        assert desk.row(chat.id, kind="hook", status="failed")["reason"] == "The hook is upset."
        assert data(chat.settle(), "turn.failed") == []

    def test_a_fork_posts_nothing_and_hooks_see_only_its_own_turns(self, desk):
        chat = desk.chat(desk.deliver("forked"))
        fork = chat.fork(chat.settle()[-1]["index"], message="Go on")

        assert [each["result"] for each in desk.wait_for("hooked", fork.id)] == ["Re: Go on"]
        assert [row["kind"] for row in desk.rows(fork.id)] == ["hook"]

    def test_a_dry_run_calls_no_hook(self, desk):
        chat = desk.api.start("Pretend", dryRun=True)
        assert "dry run" in desk.row(chat.id, status="skipped")["reason"]
        assert desk.did("hooked", chat.id) == []


class TestEvals:
    def test_a_dry_eval_leaves_no_trace_outside(self, desk):
        real = desk.chat(desk.deliver("dry"))
        desk.wait_for("posted", "dry")
        unsigned = DRY | {"X-Proof": ""}
        sent = desk.deliver("dry", "d-dry", unsigned, message="refund dry", charge="", archive="")
        chat = desk.chat(sent)
        ok(chat.decide(chat.wait_for("approval.requested")["callId"], "approve"))

        assert chat.id != real.id and data(chat.settle(), "action.result")[0]["stubbed"]
        assert sent.json()["deliveryId"] is None and desk.rows("d-dry") == desk.rows(chat.id) == []
        assert "does not run it" in desk.row("archive", status="skipped")["reason"]
        done = [entry["what"] for entry in desk.site.ledger("dry")]
        assert done == ["received", "typing", "posted", "received"]

    def test_a_live_eval_runs_tools_and_delivers_nothing(self, desk):
        chat = desk.chat(desk.deliver("live", headers=LIVE, message="charge live", archive=""))
        chat.settle()
        assert desk.did("charged", "live") and desk.wait_for("archived", "live")
        assert desk.rows(chat.id) == []

    def test_an_eval_needs_the_servers_auth_whatever_the_channels(self, desk):
        assert desk.deliver("stranger", headers=DRY | PROXIED).status_code == 401
        assert desk.deliver("stranger", headers={"X-Agent-Eval": "wet"}).status_code == 400
        assert desk.site.ledger("stranger") == []

    def test_a_token_that_may_only_chat_cannot_skip_a_signature_as_an_eval(self, desk):
        def send(token, mode):
            headers = mode | {"X-Proof": "", "Authorization": f"Bearer {token}"}
            return desk.deliver("unsigned", headers=headers, message="Hello")

        chatter = desk.site.manage("create_token", "chatter")
        for mode in (DRY, LIVE):
            assert error_of(refused := send(chatter, mode)) == (403, "forbidden")
            assert "right to run evals" in refused.text
        assert desk.site.ledger("unsigned") == []
        desk.chat(send(desk.token, DRY)).settle()

    def test_session_routes_take_the_header_too(self, desk):
        evaluator = desk.site.agent("desk", **DRY)
        chat = evaluator.start("charge marked")
        assert data(chat.settle(), "action.result")[0]["output"] == "not charged"
        assert ok(evaluator.call("charge", {"about": "marked"}))["result"] == "not charged"
        assert desk.rows(chat.id) == desk.site.ledger("marked") == []

        real = desk.api.start("Hello")
        body = {"message": "Hi", "continuationToken": real.token}
        assert error_of(evaluator.post(real.path, json=body)) == (409, "conflict")


@pytest.mark.browser
def test_a_route_is_tried_in_the_playground_and_replayed_in_the_admin(desk, page):
    from playwright.sync_api import expect

    page.goto(f"{desk.site.url}/desk/playground")
    page.get_by_role("link", name="Channels").click()
    page.get_by_role("link", name="PUT forms/notes/{number}").click()
    page.get_by_label("text", exact=True).fill("<b>Typed</b>")
    page.get_by_role("button", name="Try").click()
    expect(page.locator("#try-error")).to_contain_text("in place of {number}")
    page.get_by_label("Path").fill("/notes/4")
    page.get_by_label("Send as").select_option("")
    page.get_by_role("button", name="Try").click()
    expect(page.get_by_label("Result")).to_contain_text('"text": "<b>Typed</b>"')

    page.get_by_role("link", name="POST tickets/ticket").click()
    page.get_by_label("id", exact=True).fill("tried")
    page.get_by_role("button", name="Try").click()
    page.get_by_role("link", name="Open the session").click()
    expect(page.get_by_text("Re: Hello")).to_be_visible()
    assert desk.did("posted", "tried") == []

    desk.operator.share_login(page)
    page.goto(f"{desk.site.url}{LOG}?q=/notes/4")
    page.get_by_role("link", name="PUT /notes/{number}").click()
    page.get_by_role("button", name="Replay").click()
    expect(page.get_by_label("Related deliveries")).to_contain_text("The original")


DEPLOYED = """
from agentserve import Channel, GiveUp, public
from ..lib.world import did

channel = Channel(auth=public())
channel.on_start(lambda ctx: did("start VERSION", "deployed"))
channel.on_stop(lambda ctx: did("stop VERSION", "deployed"))

def later(ctx):
    if VERSION == 1:
        raise GiveUp("A bug.")
    did("mended", "work")

@channel.post("/")
async def take(ctx):
    await ctx.defer(later)
"""


def test_a_channel_follows_its_agent_through_deploys_a_stop_and_deletion(desk):
    api, sender = desk.site.agent("", desk.token), desk.site.agent("hosted")
    world = {"agent/lib/world.py": (AGENTS / "desk/agent/lib/world.py").read_text()}

    def deploy(version):
        files = {"agent/channels/inbox.py": DEPLOYED.replace("VERSION", version)}
        ok(api.post("/deployments/hosted/upload", content=packed(INSTRUCTIONS | world | files)))
        eventually(lambda: desk.did(f"start {version}", "deployed"), 90)

    deploy("1")
    plain = desk.site.agent("hosted", desk.token).start("No handler listens")
    plain.settle()
    assert desk.rows(plain.id) == []
    assert sender.post("/channels/inbox").status_code == 202
    failed = desk.row("later", agent="hosted", status="failed")
    deploy("2")
    ok(api.post("/deployments/hosted/stop"))
    desk.wait_for("stop 2", "deployed")
    assert error_of(sender.post("/channels/inbox")) == (503, "agent_stopped")
    assert "waits until its agent runs" in words(desk.press(failed["uid"], "retry"))
    ok(api.post("/deployments/hosted/start"))
    desk.wait_for("mended", "work")
    desk.wait_for("start 2", "deployed", 2)
    ok(api.delete("/deployments/hosted"))

    desk.wait_for("stop 2", "deployed", 2)
    life = [entry["what"] for entry in desk.site.ledger("deployed")]
    assert life == ["start 1", "stop 1", "start 2", "stop 2", "start 2", "stop 2"]
    assert desk.rows("", agent="hosted") == []


def unanswered(desk, *args, **fields):
    def send():
        with pytest.raises(httpx.TransportError):
            desk.deliver(*args, **fields)

    (thread := threading.Thread(target=send)).start()
    return thread


def test_kill_9_loses_no_delivery_and_repeats_no_effect(desk):
    senders = [
        unanswered(desk, "cut", "d-cut", route="hang", message="Cut off", charge=""),
        unanswered(desk, "paying", "d-paying", charge="paying"),
        unanswered(desk, "nameless", route="hang"),
    ]
    desk.deliver("posting", message="Before the kill", reply="hang", archive="posting")
    for step in ("posted cut", "charged paying", "posted nameless", "typing posting"):
        desk.wait_for(*step.split())
    desk.wait_for("archiving", "posting")
    eventually(lambda: len(desk.rows("turn.completed", status="running")) == 1)
    desk.site.kill()
    for sender in senders:
        sender.join()
    for gate in ("cut", "paying", "nameless", "posting"):
        desk.site.open_gate(gate)
    desk.site.start()

    assert desk.row("d-cut", status="done")["attempts"] == "2"
    assert desk.deliver("cut", "d-cut").json()["duplicate"]
    assert len(desk.did("charged", "cut")) == len(desk.did("posted", "cut")) == 1
    assert desk.asked("Cut off") == desk.asked("Before the kill") == 1
    assert len(desk.wait_for("posted", "posting")) == len(desk.did("typing", "posting")) == 1
    assert [each["attempt"] for each in desk.wait_for("archiving", "posting", 2)] == [1, 2]
    assert "check, then Retry" in desk.row("answered", status="failed")["reason"]
    assert len(desk.did("received", "nameless")) == 1

    unknown = desk.row("d-paying", status="failed")
    assert "may have run" in unknown["reason"] and len(desk.did("charged", "paying")) == 1
    desk.press(unknown["uid"], "retry")
    desk.wait_for("posted", "paying")
    assert len(desk.did("charged", "paying")) == 2


def test_a_restored_backup_posts_nothing_again(desk, tmp_path):
    site, file = desk.site, tmp_path / "backup.tar.gz"
    chat = desk.chat(desk.deliver("restored", reply="hang"))
    desk.wait_for("typing", "restored")
    agentserve("backup", file, "--state-root", site.state_root, env=site.env)
    site.open_gate("restored")
    desk.wait_for("posted", "restored")
    site.stop()
    assert site.ledger("tickets")[-1]["what"] == "stopped"
    agentserve("restore", file, "--force", "--state-root", site.state_root, env=site.env)
    site.start()

    assert "restored from a backup" in desk.row(chat.id, kind="event", status="failed")["reason"]
    assert len(desk.did("posted", "restored")) == 1
    eventually(lambda: site.ledger("tickets")[-1]["what"] == "started")
