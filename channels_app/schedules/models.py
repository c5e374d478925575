from django.db import models
from django.db.models import Q
from django.utils import timezone as clock

from agentserve.sdk.validation.cron import MAX_CRON_CHARS, Timing

CHANNEL = "schedule"
MAX_COUNTED_MISSES = 1000


class Schedule(models.Model):
    """What nodes must agree on about a file in `schedules/`. Its row is the lock for its runs."""

    agent = models.CharField(max_length=100)
    name = models.CharField(max_length=64)
    cron = models.CharField(max_length=MAX_CRON_CHARS)
    timezone = models.CharField("time zone", max_length=100)
    paused = models.BooleanField(default=False)
    stopped = models.BooleanField(default=False, help_text="Its agent is.")
    removed = models.BooleanField(default=False, help_text="The agent no longer has the file.")
    next_at = models.DateTimeField(null=True, help_text="The first slot that is still owed.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["agent", "name"], name="one_schedule_a_name")
        ]
        default_permissions = ("view", "change")
        permissions = [("run_schedule", "Can run a schedule now")]

    def __str__(self) -> str:
        return self.name

    @property
    def timing(self) -> Timing:
        return Timing(self.cron, self.timezone)

    @property
    def status(self) -> str:
        reasons = ("removed", "paused", "stopped")
        return next((reason for reason in reasons if getattr(self, reason)), "active")


class Run(models.Model):
    """One firing, whose work is a delivery that is stored with it. Or a row of missed slots."""

    schedule = models.ForeignKey(Schedule, models.CASCADE, related_name="runs")
    slot = models.DateTimeField(null=True, help_text="Empty for a run that someone asked for.")
    asked_by = models.CharField(max_length=200, blank=True)
    delivery_id = models.CharField(max_length=40, blank=True)
    missed = models.PositiveIntegerField(default=0, db_default=0, help_text="How many slots.")
    missed_from = models.DateTimeField(null=True)
    missed_until = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["schedule", "slot"], name="one_run_a_slot")]
        default_permissions = ()

    def __str__(self) -> str:
        return f"run {self.pk}"


class Reminder(models.Model):
    class State(models.TextChoices):
        PENDING = "pending"
        FIRED = "fired"
        CANCELLED = "cancelled"

    id = models.CharField(primary_key=True, max_length=40)
    agent = models.CharField(max_length=100)
    session = models.ForeignKey(
        "agent_sessions.Session", models.CASCADE, related_name="reminders", db_index=False
    )
    sender = models.CharField(
        max_length=200, blank=True, db_default="", help_text="Who set it. If empty, the owner."
    )
    origin = models.CharField(max_length=64, help_text="A hash of the call that made it.")
    message = models.TextField()
    due_at = models.DateTimeField()
    state = models.CharField(max_length=12, choices=State, default=State.PENDING)
    fired_at = models.DateTimeField(null=True)
    delivery_id = models.CharField(max_length=40, blank=True, db_default="")
    cancelled_by = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["session", "origin"], name="one_reminder_an_origin")
        ]
        indexes = [
            models.Index(fields=["due_at"], condition=Q(state="pending"), name="reminder_pending")
        ]
        default_permissions = ("view",)
        permissions = [("cancel_reminder", "Can cancel a reminder")]

    def __str__(self) -> str:
        return self.id
