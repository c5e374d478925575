"""The log, and the rows that index it. `sessions.log.transaction` is the only writer of events."""

from django.db import models
from django.db.models import Exists, OuterRef, Q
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

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["agent", "channel", "key", "eval", "trial"], name="one_session_per_key"
            )
        ]
        indexes = [
            models.Index(fields=["agent", "id"], name="session_by_agent"),
            models.Index(fields=["agent", "owner", "id"], name="session_by_owner"),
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


class Approval(models.Model):
    """A call that waits for a person: to be approved, or to be answered."""

    class Kind(models.TextChoices):
        APPROVAL = "approval"
        QUESTION = "question"

    session = models.ForeignKey(Session, models.CASCADE, related_name="approvals", db_index=False)
    turn_uid = models.CharField("turn id", max_length=40)
    call_id = models.CharField(max_length=60)
    kind = models.CharField(max_length=12, choices=Kind)
    tool_name = models.CharField(max_length=200)
    input = models.TextField(help_text="JSON, exactly as it will run.")
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)
    decision = models.CharField(max_length=12, blank=True, help_text="Empty while pending.")
    decided_by = models.CharField(max_length=200, blank=True)
    decided_at = models.DateTimeField(null=True)
    reason = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["session", "call_id"], name="one_approval_per_call")
        ]
        indexes = [models.Index(fields=["decision", "expires_at"], name="approval_pending")]
        permissions = [("decide_approval", "Can approve and deny tool calls")]

    def __str__(self) -> str:
        return f"{self.tool_name} {self.call_id}"


class Feedback(models.Model):
    """One caller's rating of one turn. A fork has no rows for copied turns, so it names an id."""

    class Rating(models.TextChoices):
        UP = "up"
        DOWN = "down"

    session = models.ForeignKey(Session, models.CASCADE, related_name="feedback", db_index=False)
    turn_uid = models.CharField("turn id", max_length=40)
    agent = models.CharField(max_length=100)
    sender = models.CharField(max_length=200, help_text="Who rated it.")
    rating = models.CharField(max_length=4, choices=Rating)
    comment = models.TextField(blank=True)
    updated_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["session", "turn_uid", "sender"], name="one_rating_per_caller"
            )
        ]
        indexes = [models.Index(fields=["agent", "sender"], name="feedback_by_sender")]

    def __str__(self) -> str:
        return f"{self.rating} {self.turn_uid}"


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


class Node(models.Model):
    """A server or a worker. It keeps its turns while `seen_at` is younger than the lease."""

    id = models.CharField(primary_key=True, max_length=40)
    seen_at = models.DateTimeField()
    started_at = models.DateTimeField(default=timezone.now)
    host = models.TextField(blank=True)
    pid = models.PositiveIntegerField(default=0)
    url = models.TextField(blank=True)
    release = models.CharField(max_length=40, blank=True)
    turns = models.BooleanField(default=True, help_text="It runs turns, handlers and jobs.")
    requests = models.BooleanField(default=True, help_text="It takes requests.")
    agents = models.JSONField(default=list, help_text="The only ones it loads; empty for all.")
    loaded = models.JSONField(default=list, help_text="The agents that it has, and that load.")
    load_problems = models.JSONField(default=dict, help_text="Why deployed agents do not load.")
    hosts = models.JSONField(default=dict, help_text="How each agent's process is doing.")
    pools = models.JSONField(default=list)
    problem = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.id

    def may_run(self, agent: str, pool: str) -> bool:
        return self.turns and pool in self.pools and (not self.agents or agent in self.agents)

    def runs(self, agent: str, pool: str) -> bool:
        return self.may_run(agent, pool) and agent in self.loaded
