from django.db import models

from sessions.models.log import Session


class SearchWords(models.Model):
    """The distinct words of a session's events. Without its row, a session is indexed afresh."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="words")
    next_index = models.PositiveIntegerField(default=0, help_text="The first event not read yet.")
    shown = models.TextField(blank=True, help_text="The words that an end user is shown.")
    hidden = models.TextField(blank=True, help_text="All the others.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.pk)
