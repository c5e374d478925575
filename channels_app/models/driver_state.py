from django.db import models

from sessions.models import Session


class Value(models.Model):
    """Something that a channel's driver keeps, such as a cursor."""

    agent = models.CharField(max_length=100)
    channel = models.CharField(max_length=100)
    key = models.CharField(max_length=500)
    value = models.TextField(help_text="JSON.")
    session = models.ForeignKey(Session, models.CASCADE, null=True, related_name="+")
    expires_at = models.DateTimeField(null=True, db_index=True)
    restorable = models.BooleanField(default=True, help_text="Otherwise a restore drops it.")

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["agent", "channel", "key"], name="one_channel_value")
        ]

    def __str__(self) -> str:
        return self.key
