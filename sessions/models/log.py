"""Sessions, their turns and their events, with what is stored beside them."""

from django.db import models
from django.db.models import Q
from django.utils import timezone


class Session(models.Model):
    """A conversation. Its row is the lock for its events, turns, approvals and subagents."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        WAITING = "waiting"
        COMPLETED = "completed"
        FAILED = "failed"

    class Eval(models.TextChoices):
        DRY = "dry"
        LIVE = "live"

    OVER = (Status.COMPLETED, Status.FAILED)
    AT_REST = Q(waiting_for="message") | Q(status__in=OVER)

    id = models.CharField(primary_key=True, max_length=40)
    agent = models.CharField(max_length=100)
    channel = models.CharField(max_length=100)
    key = models.CharField(max_length=500)
    owner = models.CharField(max_length=200)
    title = models.CharField(max_length=200)
    dry_run = models.BooleanField(default=False)
    as_of = models.DateTimeField(null=True)
    eval = models.CharField(max_length=4, choices=Eval, blank=True, default="", db_default="")
    trial = models.CharField(max_length=40, blank=True, default="", db_default="")
    channel_state = models.TextField(
        blank=True, default="", db_default="", help_text="JSON, for `ctx.state`."
    )
    abs = models.TextField(
        blank=True, default="", db_default="", help_text="JSON: its variants, by experiment."
    )
    task = models.BooleanField(default=False, help_text="It has one turn, and then it is over.")
    parent = models.ForeignKey(
        "self", models.CASCADE, null=True, related_name="children", db_index=False
    )
    root_id = models.CharField(max_length=40, blank=True, help_text="The top of its parents.")
    subagent = models.CharField(max_length=200, blank=True, help_text="Such as research/checker.")
    status = models.CharField(max_length=12, choices=Status)
    waiting_for = models.CharField(max_length=12, blank=True)
    queued = models.PositiveIntegerField(default=0, help_text="Turns that have not started.")
    next_index = models.PositiveIntegerField(default=0)
    claim = models.CharField(max_length=40, blank=True, help_text="The running turn's token.")
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)
    messaged_at = models.DateTimeField(default=timezone.now, help_text="Of its latest message.")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["agent", "channel", "key", "eval", "trial"], name="one_session_per_key"
            )
        ]
        indexes = [
            models.Index(fields=["agent", "id"], name="session_by_agent"),
            models.Index(fields=["agent", "owner", "id"], name="session_by_owner"),
            models.Index(fields=["agent", "messaged_at", "id"], name="session_by_message"),
            models.Index(
                fields=["parent"], condition=Q(parent__isnull=False), name="session_child"
            ),
        ]

    def __str__(self) -> str:
        return self.title or self.id

    @property
    def at_rest(self) -> bool:
        return self.waiting_for == "message" or self.status in self.OVER

    @property
    def top_id(self) -> str:
        return self.root_id or self.id

    @property
    def continuation_token(self) -> str:
        return f"{self.channel}:{self.key}"


class Turn(models.Model):
    """A message's place in the queue, and afterwards its outcome."""

    class State(models.TextChoices):
        BEHIND = "behind", "Behind another turn"
        READY = "ready", "Ready to run"
        RUNNING = "running"
        PARKED = "parked", "Waiting for a person or a subagent"
        CALLING = "calling", "Direct tool call"
        COMPLETED = "completed"
        FAILED = "failed"

    uid = models.CharField("turn id", max_length=40, unique=True)
    session = models.ForeignKey(Session, models.CASCADE, related_name="turns")
    agent = models.CharField(max_length=100)
    direct = models.BooleanField(default=False, help_text="A tool call with no model.")
    blocks_queue = models.BooleanField(
        db_default=False, help_text="A direct write. No turn of its session starts until it ends."
    )
    sender = models.CharField(
        max_length=200, blank=True, db_default="", help_text="If empty, the session's owner."
    )
    sent_by = models.TextField(
        blank=True, db_default="", help_text="Staff and tokens who wrote for it, one to a line."
    )
    user = models.TextField(
        blank=True, default="", db_default="", help_text="JSON: the sender's name and claims."
    )
    state = models.CharField(max_length=12, choices=State)
    by_visitor = models.BooleanField(db_default=False, help_text="It queues with visitors' turns.")
    queue_round = models.BigIntegerField(db_default=0, help_text="A caller has one turn in each.")
    first_index = models.PositiveIntegerField()
    generation = models.CharField(max_length=64, blank=True, db_default="")
    channel_state = models.TextField(blank=True, db_default="", help_text="As of its message.")
    sent_state = models.BooleanField(db_default=False, help_text="Its message came with state.")
    after_approval = models.CharField(
        max_length=60, blank=True, db_default="", help_text="The call whose decision started it."
    )
    resume_reason = models.CharField(max_length=12, blank=True)
    node = models.CharField(max_length=40, blank=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    run_ms = models.BigIntegerField(default=0, help_text="Without time queued or parked.")
    failure = models.CharField(max_length=40, blank=True)
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    cost_usd = models.FloatField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["session"],
                condition=Q(state__in=["ready", "running", "parked"]),
                name="one_active_turn_per_session",
            )
        ]
        indexes = [
            models.Index(fields=["state", "agent", "id"], name="turn_queue"),
            models.Index(
                fields=["agent", "by_visitor", "queue_round", "id"],
                condition=Q(state="ready"),
                name="turn_ready",
            ),
            models.Index(
                fields=["agent", "by_visitor", "sender", "queue_round", "state"],
                condition=Q(state__in=["behind", "ready"]),
                name="turn_waiting",
            ),
            models.Index(
                fields=["agent", "by_visitor", "queue_round"],
                condition=Q(started_at__isnull=False),
                name="turn_started",
            ),
        ]

    def __str__(self) -> str:
        return self.uid


class PendingFiles(models.Model):
    """A message's `workspaceFiles`, from its arrival until a turn has written them."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="pending_files")
    turn_uid = models.CharField("turn id", max_length=40)
    files = models.TextField(help_text="JSON: each path with its text.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.turn_uid


class Event(models.Model):
    """`data` and `private` are JSON text, so that a stream sends them without parsing."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="events", db_index=False)
    index = models.PositiveIntegerField()
    type = models.CharField(max_length=40)
    turn_uid = models.CharField("turn id", max_length=40, blank=True)
    at = models.DateTimeField()
    data = models.TextField()
    private = models.TextField(blank=True, help_text="Never served by the API.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["session", "index"], name="one_event_per_index")
        ]
        indexes = [
            models.Index(fields=["session"], condition=Q(type="session.forked"), name="event_fork")
        ]

    def __str__(self) -> str:
        return f"{self.index} {self.type}"


class Prompt(models.Model):
    """One version of what a model is sent besides the history, as JSON text."""

    digest = models.CharField(primary_key=True, max_length=64)
    content = models.TextField()

    def __str__(self) -> str:
        return self.digest


class Receipt(models.Model):
    """The first answer to an `Idempotency-Key`."""

    digest = models.CharField(primary_key=True, max_length=64)
    session = models.ForeignKey(Session, models.CASCADE, related_name="receipts")
    fingerprint = models.CharField(max_length=64)
    answer = models.JSONField()

    def __str__(self) -> str:
        return self.digest
