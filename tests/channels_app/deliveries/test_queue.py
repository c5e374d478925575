"""The rules of the queue, on a real database and with no server."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from agentserve import GiveUp, OutcomeUnknown, RetryLater
from channels_app.deliveries import claims, cleanup, inbox, outcomes
from channels_app.deliveries.driver_store import DriverStore
from channels_app.deliveries.inbox import Incoming
from channels_app.github import duplicates
from channels_app.models import Delivery, Reach, Value
from sessions.models import Node, Session
from tests.console.admin.rows import add_session

pytestmark = pytest.mark.django_db


def store(payload, **options):
    stored = inbox.store("desk", "feed", Incoming("message", payload, **options))
    return Delivery.objects.get(uid=stored.id)


def due(node="here"):
    found = Delivery.objects.filter(id__in=claims.find_due(node, (), ["desk"], 10).due)
    return [json.loads(row.payload) for row in found.order_by("id")]


def test_a_lane_runs_in_order_and_holds_up_no_other():
    first = store("a1", lane="a")
    for payload, lane in (("a2", "a"), ("b1", "b"), ("x", ""), ("y", "")):
        store(payload, lane=lane)
    assert due() == ["a1", "b1", "x", "y"]

    [running] = claims.claim("here", {first.pk: "mine"})
    assert claims.claim("there", {first.pk: "theirs"}) == []
    claims.finish(running, outcomes.outcome_of_error(RetryLater(after=60)))
    assert due() == ["b1", "x", "y"]


def test_a_dead_nodes_delivery_is_taken_over_and_its_late_end_is_ignored():
    [running] = claims.claim("there", {store("work").pk: "theirs"})
    node = Node.objects.create(id="there", seen_at=timezone.now())
    assert claims.find_due("here", (), ["desk"], 10).abandoned == []

    node.seen_at -= timedelta(hours=1)
    node.save()
    claims.hand_back(claims.find_due("here", (), ["desk"], 10).abandoned)
    claims.finish(running, outcomes.DeliveryOutcome())
    assert due() == ["work"]


def test_the_last_of_a_burst_is_handled():
    store("old", debounce="pr", delay=60)
    store("new", debounce="pr")
    assert due() == ["new"]
    assert Delivery.objects.filter(status="waiting").count() == 1


def test_an_edit_amends_only_what_still_waits_and_a_deletion_erases_it():
    first = store("typo", debounce="m", delay=60)
    store("mended", debounce="m", amends=True)
    assert due() == ["mended"]

    assert inbox.cancel("desk", "feed", "m", "It was deleted.")
    assert store("too late", debounce="m", amends=True).status == "skipped"
    first.refresh_from_db()
    assert first.reason == "It was deleted."
    assert set(Delivery.objects.values_list("payload", flat=True)) == {"null"}


def test_a_repeat_runs_again_only_if_the_first_failed():
    given = "\x00" + "9" * 500
    first = store("once", id=given)
    assert store("twice", id=given) == first and due() == ["once"]
    assert store("other", id=f"{given}!", skip="No.") != first

    Delivery.objects.filter(pk=first.pk).update(status="failed")
    assert store("again", id=given) == first and due() == ["again"]


def test_a_change_that_comes_by_webhook_and_by_polling_is_handled_once_each_time():
    def put(id):
        row = inbox.row_of("desk", "github", Incoming("issues.labeled", {}, id=id))
        stored = duplicates.put(row, "label", DriverStore("desk", "github"))
        return "repeat" if stored.duplicate else stored.status

    assert [put(id) for id in ("a", "b", "a")] == ["waiting", "waiting", "repeat"]
    assert [put(f"poll-{id}") for id in "abc"] == ["skipped", "skipped", "waiting"]
    assert [put(id) for id in ("a", "c", "d")] == ["repeat", "skipped", "waiting"]


@pytest.mark.parametrize(
    ("error", "status"),
    [(OSError(), "waiting"), (GiveUp(), "failed"), (OutcomeUnknown("Perhaps."), "failed")],
)
def test_only_what_is_safe_and_may_pass_is_tried_again(error, status):
    assert outcomes.outcome_of_error(error).status == status


def test_the_backoff_doubles_up_to_an_hour():
    for attempt, seconds in ((1, 2), (3, 8), (500, 3600)):
        now = timezone.now()
        at = outcomes.outcome_of_error(OSError()).columns(attempt)["due_at"]
        assert now + timedelta(seconds=seconds) <= at
        assert at <= timezone.now() + timedelta(seconds=1.2 * seconds)


def test_retention_erases_what_has_ended_and_spares_what_is_open():
    awaited, _ = add_session("desk"), add_session("desk")
    store("ended", skip="No.")
    Reach.objects.create(delivery=store("open"), session=awaited)
    for key, days in (("stale", -1), ("fresh", 1)):
        Value.objects.create(key=key, expires_at=timezone.now() + timedelta(days=days))

    cutoff = timezone.now() + timedelta(seconds=1)
    cleanup.erase_old(cutoff)

    assert Delivery.objects.get().payload == '"open"' and Value.objects.get().key == "fresh"
    assert Session.objects.filter(cleanup.awaiting_delivery(cutoff)).get() == awaited
