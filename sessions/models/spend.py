"""What limits and budgets count."""

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from sessions.models.log import Session


class Spend(models.Model):
    """What one model call cost. It holds no text, and outlasts its session."""

    STOPPED = "stopped"  # The `claim` of a reservation whose turn was stopped at `at`.

    id = models.CharField(primary_key=True, max_length=40)
    at = models.DateTimeField(default=timezone.now)
    agent = models.CharField(max_length=100)
    top_agent = models.CharField(
        max_length=100, blank=True, db_default="", help_text="The agent that its sender wrote to."
    )
    via = models.TextField(blank=True, db_default="", help_text="The peers in between, as /a/b/.")
    sender = models.CharField(
        max_length=200, blank=True, db_default="", help_text="Empty once the user is erased."
    )
    by_visitor = models.BooleanField(db_default=False)
    model = models.TextField(blank=True, db_default="")
    top_id = models.CharField(max_length=40, help_text="The session at the top of its family.")
    parent_id = models.CharField(max_length=40, blank=True)
    session_id = models.CharField(max_length=40)
    turn_uid = models.CharField("turn id", max_length=40)
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    usd = models.FloatField(null=True, help_text="Null if the price is unknown.")
    cut_off = models.BooleanField(default=False, help_text="An estimate that is in no event.")
    limit_usd = models.FloatField(null=True, help_text="Its session's own limit at the time.")
    caps = models.TextField(blank=True, db_default="", help_text="JSON: the budgets over it.")
    claim = models.CharField(max_length=40, blank=True, help_text="Set until it is settled.")
    reserved_usd = models.FloatField(default=0, help_text="What it may still add to `usd`.")

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(fields=["at"], name="spend_by_time"),
            models.Index(fields=["top_id"], name="spend_by_family"),
            models.Index(fields=["sender", "top_agent", "at", "usd"], name="spend_by_sender"),
            models.Index(fields=["claim"], condition=Q(claim__gt=""), name="spend_unsettled"),
        ]

    def __str__(self) -> str:
        return self.id

    @staticmethod
    def under_way() -> Q:
        """Matches reservations whose turn is still running under the claim that made them."""
        held = Session.objects.filter(id=OuterRef("session_id"), claim=OuterRef("claim"))
        return ~Q(claim="") & Q(Exists(held))


class SpendTotal(models.Model):
    """Part of an agent's settled `Spend` of one day, so that a shared budget need not sum that.

    Each connection adds to a row of its own, so no node waits for another.
    """

    agent = models.CharField(max_length=100)
    day = models.DateTimeField(help_text="When it began, in UTC.")
    writer = models.IntegerField(help_text="The database connection that added it.")
    usd = models.FloatField(help_text="With what the peers that it asked spent.")
    visitors_usd = models.FloatField(help_text="The part for its own visitors.")

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["agent", "day", "writer"], name="one_spend_total_per_writer"
            )
        ]

    def __str__(self) -> str:
        return f"{self.agent} on {self.day:%Y-%m-%d}"


class TurnRate(models.Model):
    """An end user's turns in their latest minute. Deleting a session does not give them back."""

    agent = models.CharField(max_length=100)
    sender = models.CharField(max_length=200)
    began = models.FloatField(help_text="When that minute began, in Unix time.")
    turns = models.PositiveIntegerField()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["agent", "sender"], name="one_turn_rate_per_user")
        ]

    def __str__(self) -> str:
        return self.sender
