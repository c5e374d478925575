"""What callers think of a turn."""

from django.db import models
from django.utils import timezone

from sessions.models.log import Session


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
