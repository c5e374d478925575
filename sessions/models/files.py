"""The files that messages bring and tools make. Their bytes are in the file storage."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from sessions.models.log import Session


class StoredFile(models.Model):
    """It is committed before its bytes are written, so no crash leaves bytes that nothing names."""

    id = models.CharField(primary_key=True, max_length=40)
    agent = models.CharField(max_length=100)
    name = models.CharField(max_length=200)
    media_type = models.CharField(max_length=160)
    size = models.BigIntegerField()
    sender = models.CharField(max_length=200, blank=True, help_text="Empty if a tool made it.")
    by_visitor = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    check_at = models.DateTimeField(null=True, help_text="When to remove it, if no session has it.")

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(fields=["agent", "sender", "created_at"], name="file_by_sender"),
            models.Index(
                fields=["created_at"], condition=Q(by_visitor=True), name="file_by_visitor"
            ),
            models.Index(
                fields=["check_at"], condition=Q(check_at__isnull=False), name="file_to_check"
            ),
        ]

    def __str__(self) -> str:
        return self.name


class SessionFile(models.Model):
    """An event of a session names this file. A fork shares its source's files this way."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="files")
    turn_uid = models.CharField("turn id", max_length=40)
    # A file that has gone must not fail the commit of an event, and with it a whole batch.
    file = models.ForeignKey(
        StoredFile, models.DO_NOTHING, related_name="uses", db_constraint=False
    )
    shown = models.BooleanField(help_text="An end user who owns the session may download it.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.file_id
