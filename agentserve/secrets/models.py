"""A stored secret. Its table and migrations are the deployments app's."""

from django.db import models
from django.utils import timezone


class Secret(models.Model):
    agent = models.CharField(max_length=100, blank=True, help_text="Empty when all share it.")
    name = models.CharField(max_length=200)
    ciphertext = models.TextField()
    updated_by = models.CharField(max_length=200)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        app_label = "deployments"
        constraints = [models.UniqueConstraint(fields=["agent", "name"], name="one_secret_a_name")]

    def __str__(self) -> str:
        return self.name
