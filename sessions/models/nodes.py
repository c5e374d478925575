"""The processes of a cluster."""

from django.db import models
from django.utils import timezone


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
