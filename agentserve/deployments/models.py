from django.db import models
from django.utils import timezone

from agentserve.access.models import Token

LONG_COLUMNS = ("log", "form", "files", "manifest")
# A build of a draft gets a number above this, so that the published ones count on without gaps.
PREVIEWS_FROM = 100_000_000


class Source(models.TextChoices):
    GIT = "git", "Git repository"
    UPLOAD = "upload", "Uploaded folder"
    FORM = "form", "Form"


class Deployment(models.Model):
    """A deployed agent. A server makes `wanted` the `active` generation once it has loaded it."""

    slug = models.CharField(max_length=100, unique=True)
    active = models.ForeignKey("Generation", models.SET_NULL, null=True, related_name="+")
    wanted = models.ForeignKey("Generation", models.SET_NULL, null=True, related_name="+")
    wanted_by = models.CharField(max_length=200, blank=True)
    problem = models.TextField(blank=True, help_text="Why the last change did not go live.")
    missing_secrets = models.JSONField(default=list, help_text="Those that `problem` is about.")
    stopped = models.BooleanField(default=False)
    gate = models.BooleanField(default=False, help_text="A new generation must pass smoke evals.")
    confined = models.BooleanField(default=True, help_text="Whether new generations are.")
    git_credential = models.TextField(blank=True, help_text="Encrypted.")
    token = models.ForeignKey(Token, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        permissions = [
            ("deploy", "Can deploy agents, which runs their code on the server"),
            ("unconfine", "Can turn off confinement, which gives an agent the server's rights"),
        ]

    def __str__(self) -> str:
        return self.slug

    @classmethod
    def with_generations(cls) -> "models.QuerySet[Deployment]":
        """Rows with `active` and `wanted`, less those generations' long columns."""
        heavy = [f"{side}__{field}" for side in ("active", "wanted") for field in LONG_COLUMNS]
        return cls.objects.select_related("active", "wanted").defer(*heavy)

    def latest_from(self, source: Source) -> "Generation | None":
        return self.generations.filter(source=source).order_by("number").last()

    @property
    def status(self) -> str:
        if self.wanted_id:
            return "deploying"
        if self.stopped:
            return "stopped"
        if self.active_id:
            return "live"
        return "failed" if self.problem else "draft"

    def working_generation(self) -> "Generation | None":
        """Return the newest generation, unless a rollback has gone back from it."""
        latest = self.generations.order_by("number").last()
        if self.wanted:
            return self.wanted
        went_live = self.active and self.active.activated_at
        return self.active if latest and went_live and latest.created_at < went_live else latest


class _Published(models.Manager["Generation"]):
    def get_queryset(self) -> "models.QuerySet[Generation]":
        return super().get_queryset().filter(number__lte=PREVIEWS_FROM)


class Generation(models.Model):
    """One build of an agent. Once it is ready, it never changes."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        BUILDING = "building"
        READY = "ready"
        FAILED = "failed"

    class Gate(models.TextChoices):
        RUNNING = "running"
        PASSED = "passed"
        FAILED = "failed"

    class Confinement(models.TextChoices):
        ON = "on"
        OFF = "off"
        UNAVAILABLE = "unavailable"
        EARLIER = "earlier"

    deployment = models.ForeignKey(Deployment, models.CASCADE, related_name="generations")
    number = models.PositiveIntegerField()
    source = models.CharField(max_length=12, choices=Source)
    git_url = models.CharField(max_length=2000, blank=True)
    git_ref = models.CharField(max_length=255, blank=True)
    git_subfolder = models.CharField(max_length=1000, blank=True)
    commit = models.CharField(max_length=64, blank=True)
    form = models.JSONField(null=True, help_text="What the form said, for a form agent.")
    files = models.JSONField(null=True, help_text="A form agent's other files, as in a draft.")
    upload = models.CharField(max_length=200, blank=True, help_text="The storage's name for it.")
    source_archive = models.CharField(max_length=200, blank=True, help_text="The checked folder.")
    agent_folder = models.CharField(
        max_length=1000,
        blank=True,
        default="",
        help_text="Its place in a source that also holds a Django project.",
    )
    packages_archive = models.CharField(max_length=200, blank=True)
    packages = models.JSONField(default=dict, help_text="Versions by name, less the server's own.")
    manifest = models.TextField(blank=True, help_text="What its Python declares, encrypted.")
    status = models.CharField(max_length=12, choices=Status, default=Status.QUEUED)
    gate = models.CharField(max_length=12, choices=Gate, blank=True, default="")
    confinement = models.CharField(max_length=12, choices=Confinement, default=Confinement.EARLIER)
    egress_domains = models.JSONField(null=True, help_text="What its confined processes may reach.")
    log = models.TextField(blank=True)
    error = models.TextField(blank=True)
    missing_secrets = models.JSONField(default=list, help_text="Those that `error` is about.")
    created_by = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)
    activated_at = models.DateTimeField(null=True, help_text="When it last went live.")

    objects = models.Manager["Generation"]()
    published = _Published()

    class Meta:
        # `deployment.generations` goes by this manager, and so leaves out the previews.
        default_manager_name = "published"
        constraints = [
            models.UniqueConstraint(fields=["deployment", "number"], name="one_generation_a_number")
        ]

    def __str__(self) -> str:
        if self.number > PREVIEWS_FROM:
            return f"preview {self.number - PREVIEWS_FROM}"
        return f"generation {self.number}"

    @property
    def is_confined(self) -> bool:
        return self.confinement == self.Confinement.ON


class Draft(models.Model):
    """A form agent as it is being edited. Callers get none of it until it is published."""

    deployment = models.OneToOneField(Deployment, models.CASCADE, related_name="+")
    form = models.JSONField()
    files = models.JSONField(default=dict, help_text="The SHA-256 of each file, by its path.")
    version = models.PositiveIntegerField(default=1, help_text="Every change adds one.")
    changed_by = models.CharField(max_length=200)
    changed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"draft {self.version}"


class FileContent(models.Model):
    """The bytes of a file, which a form agent's draft and its generations share."""

    deployment = models.ForeignKey(Deployment, models.CASCADE, related_name="+")
    sha256 = models.CharField(max_length=64)
    size = models.PositiveBigIntegerField()
    data = models.BinaryField()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["deployment", "sha256"], name="one_content_a_digest")
        ]

    def __str__(self) -> str:
        return self.sha256


class LogLine(models.Model):
    """One of an agent's latest runtime log lines."""

    agent = models.CharField(max_length=100)
    at = models.DateTimeField()
    level = models.CharField(max_length=12)
    message = models.TextField()
    session_id = models.CharField(max_length=40, blank=True)
    turn_id = models.CharField(max_length=40, blank=True)
    delivery_id = models.CharField(max_length=40, blank=True, default="", db_default="")

    class Meta:
        indexes = [models.Index(fields=["agent", "id"], name="log_by_agent")]

    def __str__(self) -> str:
        return self.message


class SharedRoot(models.Model):
    """The state root that every node of this database must have. There is one row."""

    name = models.CharField(max_length=40)
    path = models.TextField()
    host = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.path


class NodeKeys(models.Model):
    """Digests of a running node's keys, for the others to compare theirs with."""

    node = models.CharField(primary_key=True, max_length=40)
    host = models.TextField()
    since = models.DateTimeField()
    seen_at = models.DateTimeField()
    secret_key = models.CharField(max_length=16)
    encrypts = models.CharField(max_length=16)
    decrypts = models.JSONField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.node
