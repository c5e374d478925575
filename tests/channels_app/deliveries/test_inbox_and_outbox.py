"""Deliveries to and from a channel: repeats, retries and their order."""

from concurrent.futures import ThreadPoolExecutor

from tests.channels_app.ticket_system import SECRET
from tests.console.admin.staff import words
from tests.servers import data, error_of, ok


class TestInbox:
    def test_repeats_are_dropped_even_when_they_come_at_once(self, ticket_system):
        with ThreadPoolExecutor() as pool:
            answers = list(
                pool.map(lambda _: ticket_system.deliver("twice", "d-twice").json(), range(4))
            )

        assert sorted(answer["duplicate"] for answer in answers) == [False, True, True, True]
        assert len({answer["deliveryId"] for answer in answers}) == 1
        assert len(ticket_system.did("received", "twice")) == 1
        assert ticket_system.row("d-twice")["repeats"] == "3"

    def test_first_messages_for_one_key_share_a_session(self, ticket_system):
        with ThreadPoolExecutor() as pool:
            answers = pool.map(
                lambda n: ticket_system.deliver("race", message=f"M{n}").json(), range(5)
            )
            assert len({answer["sessionIds"][0] for answer in answers}) == 1
        ticket_system.wait_for("posted", "race", 5)

    def test_a_repeat_gets_the_first_answer_and_another_body_a_conflict(self, ticket_system):
        def put(text):
            key = {"Idempotency-Key": "same"}
            return ticket_system.api.put(
                "/channels/forms/notes/2", json={"text": text}, headers=key
            )

        assert put(5).status_code == 400
        assert ok(put("a")) == ok(put("a"))
        assert error_of(put("b")) == (409, "idempotency_conflict")

    def test_a_failed_delivery_runs_again_and_repeats_nothing_that_it_finished(self, ticket_system):
        fields = {"route": "fail", "message": "Again", "charge": "", "archive": ""}
        failed = ticket_system.deliver("again", "d-again", **fields)
        assert error_of(failed) == (500, "internal_error") and "closed" not in failed.text
        assert (
            "closed to [secret TICKETS_SECRET]"
            in ticket_system.row("d-again", status="failed")["reason"]
        )

        ticket_system.site.open_gate("again")
        chat = ticket_system.chat(ticket_system.deliver("again", "d-again", **fields))
        assert len(data(chat.settle(), "message.received")) == 1
        assert len(ticket_system.did("received", "again")) == 2
        assert (
            len(ticket_system.did("charged", "again"))
            == len(ticket_system.wait_for("archived", "again"))
            == 1
        )
        assert SECRET not in ticket_system.site.server.log

    def test_the_log_says_why_one_was_skipped(self, ticket_system):
        skipped = ticket_system.deliver(
            "spam", "d-spam", route="skip", message="<script>x</script>"
        ).json()
        assert (skipped["status"], skipped["reason"]) == ("skipped", "It is spam.")
        page = ticket_system.operator.get(f"{ticket_system.page(skipped['deliveryId'])}change/")
        assert "It is spam." in page.text and "&lt;script&gt;x" in page.text
        assert "x-proof" not in page.text and "sha256=" not in page.text

    def test_erasing_a_session_erases_what_came_and_went_for_it(self, ticket_system):
        chat = ticket_system.chat(ticket_system.deliver("private", "d-private"))
        ticket_system.row(chat.id, kind="event", status="done")
        ok(ticket_system.api.delete(chat.path))
        assert ticket_system.rows("d-private") == ticket_system.rows(chat.id) == []


class TestOutbox:
    def test_a_failing_post_is_retried_in_order_with_no_second_model_call(self, ticket_system):
        ticket_system.deliver("order", message="First of two", reply="flaky")
        chat = ticket_system.chat(ticket_system.deliver("order", message="Second of two"))

        posts = ticket_system.wait_for("posted", "order", 2)
        assert [post["to"] for post in posts] == ["First of two", "Second of two"]
        assert (
            ticket_system.asked("First of two") == 1
            and len(ticket_system.did("typing", "order")) == 2
        )
        assert [row["attempts"] for row in ticket_system.rows(chat.id, kind="event")] == ["3", "1"]

    def test_one_session_does_not_wait_for_another(self, ticket_system):
        ticket_system.deliver("slow", reply="hang")
        ticket_system.wait_for("typing", "slow")
        ticket_system.deliver("quick")
        ticket_system.wait_for("posted", "quick")
        assert ticket_system.did("posted", "slow") == []
        ticket_system.site.open_gate("slow")

    def test_an_operator_retries_what_gave_up_and_replays_what_ended(self, ticket_system):
        sent = ticket_system.deliver("down", message="While down", reply="down")
        chat = ticket_system.chat(sent)
        failed = ticket_system.row(chat.id, kind="event", status="failed")
        assert failed["reason"] == "Gave up after 4 attempts. ConnectionError: The desk is down."
        assert "Re: While down" in ticket_system.read(failed["uid"])
        assert (
            ticket_system.staff("viewer")
            .submit(f"{ticket_system.page(failed['uid'])}retry/")
            .status_code
            == 403
        )

        ticket_system.site.open_gate("down")
        ticket_system.press(failed["uid"], "retry")
        ticket_system.row(failed["uid"], status="done")
        assert "nothing to retry" in words(ticket_system.press(failed["uid"], "retry"))
        assert (len(ticket_system.did("posted", "down")), ticket_system.asked("While down")) == (
            1,
            1,
        )

        ticket_system.press(sent.json()["deliveryId"], "replay")
        ticket_system.wait_for("posted", "down", 2)
        assert ticket_system.asked("While down") == 2

    def test_giving_up_holds_up_neither_the_turn_nor_the_next_post(self, ticket_system):
        ticket_system.deliver("closed", message="upset the hook", reply="refused")
        chat = ticket_system.chat(ticket_system.deliver("closed", message="Later"))

        assert [post["to"] for post in ticket_system.wait_for("posted", "closed")] == ["Later"]
        assert ticket_system.row(chat.id, kind="event", status="failed")["attempts"] == "1"
        assert (
            ticket_system.row(chat.id, kind="hook", status="failed")["reason"]
            == "The hook is upset."
        )
        assert data(chat.settle(), "turn.failed") == []

    def test_a_fork_posts_nothing_and_hooks_see_only_its_own_turns(self, ticket_system):
        chat = ticket_system.chat(ticket_system.deliver("forked"))
        fork = chat.fork(chat.settle()[-1]["index"], message="Go on")

        assert [each["result"] for each in ticket_system.wait_for("hooked", fork.id)] == [
            "Re: Go on"
        ]
        assert [row["kind"] for row in ticket_system.rows(fork.id)] == ["hook"]

    def test_a_dry_run_calls_no_hook(self, ticket_system):
        chat = ticket_system.api.start("Pretend", dryRun=True)
        assert "dry run" in ticket_system.row(chat.id, status="skipped")["reason"]
        assert ticket_system.did("hooked", chat.id) == []
