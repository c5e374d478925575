"""Who is in which variant, with running sums, so that no page has to read the log."""

from django.db import models
from django.utils import timezone

from sessions.models import Session


class Enrolment(models.Model):
    """A session that counts in an experiment, and the sums over its finished turns."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="+", db_index=False)
    agent = models.CharField(max_length=100)
    experiment = models.CharField(max_length=64)
    variant = models.CharField(max_length=64)
    unit = models.CharField(max_length=200, help_text="What was drawn for: a session or a caller.")
    created_at = models.DateTimeField(default=timezone.now)
    turns = models.PositiveIntegerField(default=0)
    failures = models.PositiveIntegerField(default=0)
    run_ms = models.BigIntegerField(default=0)
    tokens = models.BigIntegerField(default=0)
    priced = models.PositiveIntegerField(default=0, help_text="The turns whose cost is known.")
    cost_usd = models.FloatField(default=0)

    class Meta:
        default_permissions = ()
        permissions = [("view_experiment", "Can view the results of experiments")]
        constraints = [
            models.UniqueConstraint(fields=["session", "experiment"], name="one_enrolment")
        ]
        indexes = [
            models.Index(fields=["agent", "experiment", "variant", "unit"], name="enrolment_unit")
        ]

    def __str__(self) -> str:
        return f"{self.experiment}: {self.variant}"


class Metric(models.Model):
    """The sum of what one `derive` function gave for a session's turns."""

    enrolment = models.ForeignKey(Enrolment, models.CASCADE, related_name="+", db_index=False)
    name = models.CharField(max_length=64)
    turns = models.PositiveIntegerField(default=0)
    total = models.FloatField(default=0)
    numbers = models.PositiveIntegerField(default=0, help_text="Values other than True and False.")

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["enrolment", "name"], name="one_metric")]

    def __str__(self) -> str:
        return self.name


class Reading(models.Model):
    """What `derive` gave for one turn. It keeps a repeated delivery from counting twice."""

    enrolment = models.ForeignKey(Enrolment, models.CASCADE, related_name="+", db_index=False)
    turn_uid = models.CharField("turn id", max_length=40)
    values = models.JSONField(default=dict)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["enrolment", "turn_uid"], name="one_reading")
        ]

    def __str__(self) -> str:
        return self.turn_uid
