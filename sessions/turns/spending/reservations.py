"""Sets aside the most that a model call can cost, before the call is made.

A commit that a call is about to follow reserves for it early, by a forecast, which saves a commit.
The call uses that reservation only if it covers the real request.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from agentserve.loader import Project
from agentserve.providers.context_window.sizes import message_size
from agentserve.providers.pricing.estimates import Estimate, estimated_usage
from agentserve.sdk.agent import Model
from agentserve.sdk.events import MessageReceived
from sessions import nodes
from sessions.history.messages import History, user_message
from sessions.lifecycle.queue import Claim
from sessions.limits import caps
from sessions.log import spend
from sessions.log.transaction import Transaction
from sessions.turns.spending import budgets
from sessions.turns.spending.budgets import BudgetExhausted, Coverage, OverBudget

_POLL_SECONDS = 0.2
_LOCK_RETRY_SECONDS = 0.01


@dataclass(slots=True)
class Reservation:
    """For one call, with an estimate for its model and for each fallback."""

    charge: spend.Charge
    coverage: Coverage
    estimates: list[Estimate]
    most: float = field(init=False)
    is_stored: bool = False

    def __post_init__(self) -> None:
        self.most = sum(each.most for each in self.estimates)

    def make(self, tx: Transaction) -> list[Model | None] | OverBudget | float:
        """Store it and return the models to call, or say why none may be, or how long to wait.

        Calls run side by side while the most that each could cost fits. Past that they take turns.
        A reply is cut to what is left of `usd_per_session`, but the last one may pass a budget.
        """
        coverage, claim = self.coverage, self.coverage.claim
        if not tx.try_lock(*coverage.lock_names):
            return _LOCK_RETRY_SECONDS
        spend.catch_up(tx)
        shares = caps.usages(coverage.caps, coverage.sender, claim.token)
        if empty := next((each.cap for each in shares if each.left <= 0), None):
            return BudgetExhausted(empty.used_up)
        balances = budgets.balances(claim, coverage.sessions) if coverage.sessions else []
        if not (all(map(self.fits, shares)) and all(map(self.fits, balances))):
            return _POLL_SECONDS
        allowed: list[Model | None] = [each.model for each in self.estimates]
        if balances:
            tightest = min(balances, key=lambda each: each.left)
            allowed = [each.within(tightest.left) for each in self.estimates]
            if allowed[0] is None:
                return OverBudget(f"{tightest} That leaves too little for another model call.")
        _store(tx, [self])
        return allowed

    def fits(self, limit: caps.Usage | budgets.Balance) -> bool:
        return not limit.reserved or limit.reserved + self.most <= limit.left

    def row(self) -> spend.Charge:
        """If the node dies, the reservation ends and the prompt stays counted."""
        prompt, prompt_usd = estimated_usage(self.estimates[0].sent, 0), self.estimates[0].cost(0)
        return replace(
            self.charge,
            input_tokens=prompt.input_tokens,
            usd=prompt_usd,
            cut_off=True,
            claim=self.coverage.claim.token,
            reserved_usd=self.most - prompt_usd,
        )


def _store(tx: Transaction, reservations: list[Reservation]) -> None:
    spend.store(tx, [each.row() for each in reservations])
    for each in reservations:
        each.is_stored = True


@dataclass(frozen=True, slots=True)
class Forecast:
    """What the next call is taken to be: like an earlier one, but for its history."""

    estimates: list[Estimate]
    history_size: int

    def reserve(self, tx: Transaction, coverage: Coverage, history_size: int) -> Reservation | None:
        """Ask for a reservation, which the end of the transaction stores if there is room."""
        if coverage.sessions or not coverage.caps:
            return None  # Under `usd_per_session`, the real request decides its reply's length.
        more = history_size - self.history_size
        estimates = [replace(each, sent=each.sent + more) for each in self.estimates]
        early = Reservation(coverage.new_charge(estimates[0].model.id), coverage, estimates)
        tx.gather(_make_together, early)
        return early


def _make_together(tx: Transaction, asked: list[Reservation]) -> None:
    """One that is passed over loses nothing, since its call then reserves for itself."""
    claims = {log.claim for log in tx.logs.values()}
    wanted = [each for each in asked if each.coverage.claim.token in claims]
    if not tx.try_lock(*[name for each in wanted for name in each.coverage.lock_names]):
        return
    spend.catch_up(tx)
    usages = caps.usages_of_many([(each.coverage.caps, each.coverage.sender) for each in wanted])
    made, by_all, by_sender = [], 0.0, defaultdict[str, float](float)
    for each, before in zip(wanted, usages, strict=True):
        # Counting other agents' reservations too is simpler, and errs on the safe side.
        own = by_sender[each.coverage.sender]
        shares = [share.with_reserved(by_all if share.cap.is_shared else own) for share in before]
        if all(share.left > 0 and each.fits(share) for share in shares):
            made.append(each)
            by_all += each.most
            by_sender[each.coverage.sender] += each.most
    _store(tx, made)


# From each agent's latest call. Weak, because a generation is unloaded with its project.
forecasts: WeakKeyDictionary[Project, Forecast] = WeakKeyDictionary()


def for_first_call(tx: Transaction, claim: Claim, earlier: History | None) -> Reservation | None:
    """Reserve with the claim of a message that has just come, if a model call is its first step."""
    log = claim.log
    if (forecast := forecasts.get(claim.project)) is None or claim.resumed or log.parent_id:
        return None
    history = earlier or History()
    if claim.has_files or history.had_files or nodes.pool_of(claim.top) == "cloud":
        return None
    own = (record for record in log.fresh if record.turn_id == claim.turn_id)
    events = (record.parse() for record in own if record.type == MessageReceived.type)
    messages = [each for each in events if isinstance(each, MessageReceived)]
    if not messages or any(each.attachments or each.after_approval for each in messages):
        return None
    if history.next_index != log.next_index - len(log.fresh):
        return None
    size = history.size + sum(message_size(user_message(each)) for each in messages)
    return forecast.reserve(tx, budgets.coverage_under(claim, []), size)
