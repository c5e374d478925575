"""The cases that must come out the same wherever a person decides. Each takes a `Door`."""

from concurrent.futures import ThreadPoolExecutor

from tests.servers import data

# A door may refuse such a person, or not show them the request in the first place.
KEPT_OUT = ("forbidden", "not_found")
TOO_LATE = ("already_resolved", "not_found")


class Door:
    """One way to decide. `who` is one of `office.PEOPLE`."""

    def __init__(self, office):
        self.office = office

    def ask(self, tool="refund"):
        """Have Rita ask for a call of 900 cents."""
        return self.office.ask(tool)

    def sees(self, who, request):
        """Whether the pending request is shown to them here."""
        raise NotImplementedError

    def decide(self, who, request, decision="approve", input=None, revision=0):
        """Return `ok`, or the code of the refusal. `revision` is the one that they had read."""
        raise NotImplementedError


def an_outsider_neither_sees_nor_decides(door):
    request = door.ask()
    assert door.sees("alice", request)
    assert not door.sees("olga", request)
    assert door.decide("olga", request) in KEPT_OUT
    assert door.decide("olga", request, "deny") in KEPT_OUT
    assert door.decide("alice", request) == "ok"
    assert door.office.ran_with(request) == [900]


def the_requester_does_not_decide_though_a_member(door):
    request = door.ask()
    assert door.decide("rita", request) == "forbidden"
    assert door.decide("rita", request, input={"cents": 500}) == "forbidden"
    assert door.decide("bob", request, "deny") == "ok"
    assert door.office.ran_with(request) == []


def an_expired_request_cannot_be_approved(door):
    request = door.ask("voucher")
    assert request.chat.wait_for("approval.resolved")["decision"] == "expire"
    assert door.decide("alice", request) in TOO_LATE
    assert door.office.ran_with(request) == []


def only_an_editable_field_changes_and_only_to_a_valid_value(door):
    request = door.ask()
    assert door.decide("alice", request, input={"order": "another"}) == "invalid_request"
    assert door.decide("alice", request, input={"cents": -5}) == "invalid_request"
    assert door.office.is_pending(request)
    assert door.decide("alice", request, input={"cents": 500}) == "ok"
    assert door.office.ran_with(request) == [500]


def a_second_approver_is_another_person(door):
    request = door.ask("payout")
    assert door.decide("alice", request) == "ok"
    assert door.decide("alice", request) == "conflict"
    assert door.office.is_pending(request)
    assert door.decide("bob", request) == "ok"
    assert door.office.ran_with(request) == [900]


def an_edit_voids_the_earlier_approval(door):
    request = door.ask("payout")
    assert door.decide("alice", request) == "ok"
    assert door.decide("bob", request, input={"cents": 500}) == "ok"
    assert door.decide("alice", request, revision=0) == "conflict"
    assert door.office.is_pending(request)
    assert door.decide("alice", request, revision=1) == "ok"
    assert door.office.ran_with(request) == [500]


def of_fifty_at_once_one_counts(door):
    request = door.ask()

    def decide(cents):
        return door.decide(("alice", "bob")[cents % 2], request, input={"cents": cents})

    with ThreadPoolExecutor(50) as pool:
        outcomes = dict(zip(range(200, 250), pool.map(decide, range(200, 250)), strict=True))
    [winner] = [cents for cents, outcome in outcomes.items() if outcome == "ok"]
    assert set(outcomes.values()) <= {"ok", *TOO_LATE}
    assert door.office.ran_with(request) == [winner]
    assert len(data(request.chat.events(), "approval.resolved")) == 1


CASES = [
    an_outsider_neither_sees_nor_decides,
    the_requester_does_not_decide_though_a_member,
    an_expired_request_cannot_be_approved,
    only_an_editable_field_changes_and_only_to_a_valid_value,
    a_second_approver_is_another_person,
    an_edit_voids_the_earlier_approval,
    of_fifty_at_once_one_counts,
]
