"""A channel's routes: what they take, whom they admit, and how evals reach them."""

import json

import pytest

from agentserve.testing import say
from tests.channels_app.ticket_system import LOG, PAGER_TOKEN, sign
from tests.servers import data, error_of, ok

DRY, LIVE = {"X-Agent-Eval": "dry"}, {"X-Agent-Eval": "live"}
FORM = "application/x-www-form-urlencoded"
PROXIED = {"X-Forwarded-For": "203.0.113.9"}


class TestRoutes:
    def test_a_ticket_is_answered_where_it_came_from_and_keeps_its_session(self, ticket_system):
        first = ticket_system.deliver("one", message="Hi")
        assert first.status_code == 202
        assert ticket_system.wait_for("posted", "one")[0]["text"] == "Re: Hi"
        chat = ticket_system.chat(ticket_system.deliver("one", message="charge one"))

        assert first.json()["sessionIds"] == [chat.id]
        assert ticket_system.wait_for("charged", "one")[0]["state"]["message"] == "charge one"
        assert (chat.get()["channel"], chat.token) == ("tickets", "tickets:ticket:one")
        chat.settle()
        chat.send("By HTTP")
        assert ticket_system.wait_for("posted", "one", 3)[-1]["text"] == "Re: By HTTP"

    @pytest.mark.parametrize("method", ["POST", "PUT", "PATCH"])
    def test_json_and_forms_give_the_same_typed_body(self, ticket_system, method):
        note = {"text": "é & ü", "stars": 3, "tags": ["a"]}
        upload = {"data": {"stars": 3, "tags": "a"}, "files": {"text": "\ufeffé & ü".encode()}}
        curl = {"content": json.dumps(note), "headers": {"Content-Type": FORM}}
        for how in ({"json": note}, {"data": note}, upload, curl):
            answer = ticket_system.api.request(method, "/channels/forms/notes/7/", **how)
            assert ok(answer) == {"method": method, "number": 7, **note}

    def test_a_route_reads_its_query_and_chooses_its_answer(self, ticket_system):
        found = ticket_system.api.get(
            "/channels/forms/notes/latest", params={"q": "<b>", "limit": 2}
        )
        assert (found.text, found.headers["X-Found"]) == ("<b> x2", "1")
        assert found.headers["Content-Type"].startswith("text/plain")
        assert ticket_system.api.head("/channels/forms/notes/latest?q=a").status_code == 200
        assert ticket_system.api.delete("/channels/forms/notes/1").status_code == 204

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
    def test_a_bad_request_is_told_what_is_wrong(
        self, ticket_system, request_line, body, status, said
    ):
        method, path = request_line.split()
        refused = ticket_system.api.request(method, f"/channels/{path}", content=body)
        assert error_of(refused)[0] == status and said in refused.json()["error"]["message"]

    def test_a_route_waits_for_its_turn_or_for_the_approval_that_holds_it(self, ticket_system):
        def ask(message, key):
            body = json.dumps({"message": message, "key": key})
            return ok(ticket_system.api.post("/channels/forms/ask", content=body))

        odd = "\x00\ud800" + "k" * 600
        assert ask("Ping \ud800", odd)["text"] == "Re: Ping \ufffd"
        assert [ask("Ping", key)["created"] for key in (odd, f"{odd}!")] == [False, True]
        ticket_system.model.add(say("Half a", finish="length"))
        cut = ask("Tell me all", "cut off")
        assert (cut["status"], cut["text"]) == ("failed", "Half a")
        assert ask("refund asked", "parked")["waiting_for"] == "approval"
        behind = ask("Any news?", "parked")
        assert behind["status"] == "waiting" and "An approval is pending" in behind["notice"]

    def test_messages_to_a_busy_session_coalesce_or_interrupt(self, ticket_system):
        chat = ticket_system.chat(ticket_system.deliver("busy", message="charge busy busy"))
        ticket_system.wait_for("charged", "busy")
        for text in ("A", "B"):
            ticket_system.deliver("busy", message=text, when_busy="coalesce")
        ticket_system.site.open_gate("busy")
        posts = ticket_system.wait_for("posted", "busy", 2)
        assert [(post["text"], post["to"]) for post in posts] == [
            ("Re: charged", "charge busy busy"),
            ("Re: A + B", "B"),
        ]
        ticket_system.deliver("busy", message="refund busy")
        chat.wait_for("approval.requested")
        ticket_system.deliver("busy", message="Never mind", when_busy="interrupt")
        assert chat.wait_for("approval.resolved")["decision"] == "cancel"

    def test_call_tool_is_no_way_round_an_approval(self, ticket_system):
        path, body = "/channels/forms/tool/refund", {"about": "gated"}

        refused = ticket_system.site.agent("desk", ticket_system.token).post(path, json=body)
        assert "needs approval" in refused.json()["error"] and not ticket_system.did(
            "refunded", "gated"
        )
        assert ok(ticket_system.api.post(path, json=body)) == {"result": "refunded"}

    def test_routes_show_in_info_and_openapi(self, ticket_system):
        info = ok(ticket_system.api.get("/info"))
        [tickets] = [each for each in info["channels"] if each["id"] == "tickets"]
        assert tickets["routes"][0]["bodySchema"]["required"] == ["id"]
        assert info["hooks"] == [{"name": "watch.count", "events": ["turn.completed"]}]
        document = ok(ticket_system.api.get("/openapi.json"))
        notes = document["paths"]["/v1/channels/forms/notes/{number}"]
        assert set(notes) == {"put", "patch", "post", "delete"}
        name = notes["put"]["requestBody"]["content"][FORM]["schema"]["$ref"].rpartition("/")[2]
        assert document["components"]["schemas"][name]["required"] == ["text"]
        assert document["components"]["securitySchemes"]["channel_tickets"]["name"] == "X-Proof"


class TestAuth:
    def test_the_signature_is_of_the_raw_bytes_and_is_checked_first(self, ticket_system):
        odd = b'{ "id" :"raw",\r\n "message":"caf\\u00e9", "pad": "' + b"x" * 3_000_000 + b'"}'
        assert ticket_system.post(odd, headers=PROXIED).status_code == 202
        assert ticket_system.wait_for("posted", "raw")[0]["text"] == "Re: café"

        for proof in ("", sign(b"other"), "sha256=é".encode("latin1")):
            refused = ticket_system.post(b"not JSON", "unproven", {"X-Proof": proof})
            assert error_of(refused) == (401, "unauthenticated")
        assert ticket_system.api.post("/channels/tickets/nowhere").status_code == 401
        assert ticket_system.rows("unproven") == []

    def test_a_channels_credential_opens_its_routes_only(self, ticket_system):
        pager = ticket_system.site.agent("desk", PAGER_TOKEN)
        assert ok(pager.post("/channels/pager")) == {"principal": "channel:pager"}
        assert ticket_system.api.post("/channels/pager").status_code == 401
        assert pager.get("/sessions").status_code == 401
        assert pager.delete("/channels/forms/notes/1").status_code == 401

    def test_with_no_auth_the_servers_policy_holds(self, ticket_system):
        for headers in (PROXIED, {"Origin": "https://elsewhere.example"}):
            assert (
                ticket_system.api.delete("/channels/forms/notes/1", headers=headers).status_code
                == 401
            )

    def test_a_function_names_the_owner_and_what_it_read_is_not_stored(self, ticket_system):
        def visit(query):
            headers = {"X-Name": "annabel", "X-Hub-Signature": "abcdef", "X-Weather": "sunny"}
            return ticket_system.api.post(f"/channels/guest?{query}", content="Hi", headers=headers)

        assert [visit(query).status_code for query in ("", "pass=wrong")] == [401, 401]
        admitted = visit("pass=open-sesame&floor=3")
        assert ok(admitted)["owner"] == "guest:annabel"
        page = ticket_system.read(admitted.headers["X-Agent-Delivery"])
        assert "sunny" in page and "floor=3" in page
        assert not any(word in page for word in ("open-sesame", "x-name", "abcdef"))


class TestEvals:
    def test_a_dry_eval_leaves_no_trace_outside(self, ticket_system):
        real = ticket_system.chat(ticket_system.deliver("dry"))
        ticket_system.wait_for("posted", "dry")
        unsigned = DRY | {"X-Proof": ""}
        sent = ticket_system.deliver(
            "dry", "d-dry", unsigned, message="refund dry", charge="", archive=""
        )
        chat = ticket_system.chat(sent)
        ok(chat.decide(chat.wait_for("approval.requested")["callId"], "approve"))

        assert chat.id != real.id and data(chat.settle(), "action.result")[0]["stubbed"]
        assert (
            sent.json()["deliveryId"] is None
            and ticket_system.rows("d-dry") == ticket_system.rows(chat.id) == []
        )
        assert "does not run it" in ticket_system.row("archive", status="skipped")["reason"]
        done = [entry["what"] for entry in ticket_system.site.ledger("dry")]
        assert done == ["received", "typing", "posted", "received"]

    def test_a_live_eval_runs_tools_and_delivers_nothing(self, ticket_system):
        chat = ticket_system.chat(
            ticket_system.deliver("live", headers=LIVE, message="charge live", archive="")
        )
        chat.settle()
        assert ticket_system.did("charged", "live") and ticket_system.wait_for("archived", "live")
        assert ticket_system.rows(chat.id) == []

    def test_an_eval_needs_the_servers_auth_whatever_the_channels(self, ticket_system):
        assert ticket_system.deliver("stranger", headers=DRY | PROXIED).status_code == 401
        assert ticket_system.deliver("stranger", headers={"X-Agent-Eval": "wet"}).status_code == 400
        assert ticket_system.site.ledger("stranger") == []

    def test_a_token_that_may_only_chat_cannot_skip_a_signature_as_an_eval(self, ticket_system):
        def send(token, mode):
            headers = mode | {"X-Proof": "", "Authorization": f"Bearer {token}"}
            return ticket_system.deliver("unsigned", headers=headers, message="Hello")

        chatter = ticket_system.site.create_token("chatter")
        for mode in (DRY, LIVE):
            assert error_of(refused := send(chatter, mode)) == (403, "forbidden")
            assert "right to run evals" in refused.text
        assert ticket_system.site.ledger("unsigned") == []
        ticket_system.chat(send(ticket_system.token, DRY)).settle()

    def test_session_routes_take_the_header_too(self, ticket_system):
        evaluator = ticket_system.site.agent("desk", **DRY)
        chat = evaluator.start("charge marked")
        assert data(chat.settle(), "action.result")[0]["output"] == "not charged"
        assert ok(evaluator.call("charge", {"about": "marked"}))["result"] == "not charged"
        assert ticket_system.rows(chat.id) == ticket_system.site.ledger("marked") == []

        real = ticket_system.api.start("Hello")
        body = {"message": "Hi", "continuationToken": real.token}
        assert error_of(evaluator.post(real.path, json=body)) == (409, "conflict")


@pytest.mark.browser
def test_a_route_is_tried_in_the_playground_and_replayed_in_the_admin(ticket_system, page):
    from playwright.sync_api import expect

    page.goto(f"{ticket_system.site.url}/desk/playground")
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
    assert ticket_system.did("posted", "tried") == []

    ticket_system.operator.share_login(page)
    page.goto(f"{ticket_system.site.url}{LOG}?q=/notes/4")
    page.get_by_role("link", name="PUT /notes/{number}").click()
    page.get_by_role("button", name="Replay").click()
    expect(page.get_by_label("Related deliveries")).to_contain_text("The original")
