"""The index. All but `Removal` can be made again from the agents' files."""

from django.db import models
from django.utils import timezone

# A passage's id is its document's, then this many bits for its place. So an engine can tell
# which document a match belongs to, and find a document's rows, with no join.
PLACE_BITS = 20


class Collection(models.Model):
    """One set of an agent's documents, as a folder, a generation or a draft has it."""

    class Stage(models.TextChoices):
        READING = "reading"
        EMBEDDING = "embedding"
        READY = "ready"

    LONG_COLUMNS = ("files", "documents", "vocabulary")

    agent = models.CharField(max_length=100)
    key = models.CharField(max_length=32)
    origin = models.JSONField(help_text="The settings, and where the job finds files and keys.")
    stage = models.CharField(max_length=12, choices=Stage, default=Stage.READING)
    done = models.PositiveIntegerField(default=0, help_text="Documents, or passages if embedding.")
    total = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)
    failures = models.PositiveIntegerField(default=0)
    due_at = models.DateTimeField(help_text="When to queue its job again, if it is not ready.")
    used_at = models.DateTimeField(default=timezone.now)
    passages = models.PositiveIntegerField(default=0)
    words = models.PositiveBigIntegerField(default=0)
    in_pgvector = models.BooleanField(default=False)
    files = models.JSONField()
    documents = models.JSONField(default=list, help_text="Their ids.")
    vocabulary = models.JSONField(default=dict, help_text="How many passages have each word.")

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["agent", "key"], name="one_collection")]

    def __str__(self) -> str:
        return f"{self.agent} {self.key}"

    @property
    def progress(self) -> str:
        unit = "documents read" if self.stage == self.Stage.READING else "passages embedded"
        return f"{self.done:,} of {self.total:,} {unit}" if self.total else "starting"


class Document(models.Model):
    """One version of a file, shared by every collection that has it."""

    class State(models.TextChoices):
        WAITING = "waiting"
        READY = "ready"
        FAILED = "failed"

    agent = models.CharField(max_length=100)
    key = models.CharField(max_length=32)
    source = models.TextField()
    sha256 = models.CharField(max_length=64)
    state = models.CharField(max_length=12, choices=State, default=State.WAITING)
    title = models.TextField(blank=True)
    problem = models.TextField(blank=True, help_text="Why it failed, or what was left out.")
    passage_count = models.PositiveIntegerField(default=0)
    word_count = models.PositiveIntegerField(default=0)
    used_at = models.DateTimeField(default=timezone.now)
    vocabulary = models.JSONField(default=dict)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["agent", "key"], name="one_document")]

    def __str__(self) -> str:
        return self.source


class Passage(models.Model):
    id = models.BigIntegerField(primary_key=True)
    document = models.ForeignKey(Document, models.CASCADE, related_name="passages")
    page = models.PositiveIntegerField(null=True)
    section = models.TextField(blank=True)
    text = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.text[:50]


class VectorBlock(models.Model):
    """The vectors of consecutive passages, as 16-bit floats. Few large rows load quickly."""

    document = models.ForeignKey(Document, models.CASCADE, related_name="+")
    model = models.CharField(max_length=32)
    first_passage = models.BigIntegerField()
    count = models.PositiveIntegerField()
    data = models.BinaryField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["model", "first_passage"], name="one_block")]

    def __str__(self) -> str:
        return f"{self.count} vectors"


class Removal(models.Model):
    """A document that was deleted from a draft, and that the live agent must no longer find."""

    agent = models.CharField(max_length=100, db_index=True)
    source = models.TextField()
    sha256 = models.CharField(max_length=64)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.source


def passage_range(document_id: int) -> tuple[int, int]:
    """The first and the last id that a document's passages can have."""
    return document_id << PLACE_BITS, ((document_id + 1) << PLACE_BITS) - 1
