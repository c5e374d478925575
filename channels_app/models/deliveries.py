"""The inbox and the outbox, which are one queue and one log."""

from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from sessions.models import Session, Turn


class Delivery(models.Model):
    """One piece of work for a channel or a hook, and afterwards what came of it."""

    class Kind(models.TextChoices):
        REQUEST = "request", "Request"
        INCOMING = "incoming", "Incoming"
        DEFERRED = "deferred", "Deferred work"
        EVENT = "event", "Event handler"
        HOOK = "hook", "Hook"
        NOTIFICATION = "notification", "Notification"

    class Status(models.TextChoices):
        WAITING = "waiting"
        RUNNING = "running"
        DONE = "done"
        SKIPPED = "skipped"
        FAILED = "failed"

    OPEN = (Status.WAITING, Status.RUNNING)

    uid = models.CharField("delivery id", max_length=40, unique=True)
    agent = models.CharField(max_length=100)
    channel = models.CharField(max_length=200, help_text="Or the hook's name.")
    kind = models.CharField(max_length=12, choices=Kind)
    name = models.CharField(max_length=200)
    handler = models.CharField(max_length=300, blank=True, help_text="The function that runs it.")
    summary = models.CharField(max_length=200, blank=True)
    external_id = models.CharField("sender's id", max_length=200, blank=True)
    principal = models.CharField(max_length=200, blank=True)
    eval = models.CharField(max_length=4, blank=True)
    trial = models.CharField(max_length=40, blank=True, default="", db_default="")
    session = models.ForeignKey(Session, models.CASCADE, null=True, related_name="deliveries")
    lane = models.CharField(max_length=200, blank=True, help_text="Its rows run in order.")
    debounce = models.CharField(max_length=200, blank=True)
    status = models.CharField(max_length=12, choices=Status, default=Status.WAITING)
    reason = models.TextField(blank=True, help_text="Why it was skipped, or last failed.")
    attempts = models.PositiveIntegerField(default=0)
    repeats = models.PositiveIntegerField(default=0, help_text="How often it came again.")
    node = models.CharField(max_length=40, blank=True)
    claim = models.CharField(max_length=40, blank=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    due_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    replay_of = models.CharField(max_length=40, blank=True)
    notes = models.TextField(blank=True, help_text="JSON: what its handler has done so far.")
    answer = models.TextField(blank=True, help_text="JSON: the response to a request.")
    # Last, so that SQLite reads the other columns without passing over a large body.
    payload = models.TextField(help_text="JSON. Secrets in it are not masked.")

    class Meta:
        verbose_name_plural = "deliveries"
        default_permissions = ("view",)
        permissions = [("retry_delivery", "Can retry and replay deliveries")]
        constraints = [
            models.UniqueConstraint(
                fields=["agent", "channel", "external_id"],
                condition=~Q(external_id=""),
                name="one_delivery_per_id",
            )
        ]
        indexes = [
            models.Index(fields=["status", "due_at"], name="delivery_due"),
            models.Index(fields=["lane", "status", "id"], name="delivery_lane"),
            models.Index(fields=["agent", "id"], name="delivery_by_agent"),
        ]

    def __str__(self) -> str:
        return self.name


def erase_delivery(collector: Any, field: Any, reaches: Any, using: str) -> None:
    """A message's source holds its text too, so it goes when the session does."""
    models.CASCADE(collector, field, reaches, using)
    sources = Delivery.objects.filter(id__in=[reach.delivery_id for reach in reaches])
    collector.collect(sources.only("id"))


class Reach(models.Model):
    """A delivery has sent a message to a session."""

    # The session's commit is shared, and must not fail because the delivery was erased.
    delivery = models.ForeignKey(
        Delivery, models.CASCADE, related_name="reaches", db_constraint=False
    )
    session = models.ForeignKey(Session, erase_delivery, related_name="+")
    # The turn that answers the message. It is erased with the session, as this row is.
    turn = models.ForeignKey(
        Turn,
        models.DO_NOTHING,
        to_field="uid",
        null=True,
        related_name="+",
        db_constraint=False,
        db_index=False,
    )

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.session_id
