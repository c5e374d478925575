"""Adds the daily totals that shared budgets read, and fills them from the ledger."""

from collections import defaultdict
from datetime import UTC
from typing import Any

from django.db import migrations, models
from django.db.models.functions import TruncDay


def fill(apps: Any, schema_editor: Any) -> None:
    settled = apps.get_model("agent_sessions", "Spend").objects.filter(claim="", usd__gt=0)
    groups = settled.annotate(day=TruncDay("at", tzinfo=UTC)).values_list(
        "day", "agent", "top_agent", "via", "by_visitor"
    )
    totals: dict[tuple[str, Any], list[float]] = defaultdict(lambda: [0, 0])
    for day, agent, top_agent, via, by_visitor, usd in groups.annotate(sum=models.Sum("usd")):
        for each in {agent, top_agent, *via.split("/")} - {""}:
            totals[each, day][0] += usd
            totals[each, day][1] += usd if by_visitor and each == top_agent else 0
    total = apps.get_model("agent_sessions", "SpendTotal")
    total.objects.bulk_create(
        total(agent=agent, day=day, writer=0, usd=usd, visitors_usd=visitors_usd)
        for (agent, day), (usd, visitors_usd) in totals.items()
    )


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0022_sent_by")]

    operations = [
        migrations.CreateModel(
            name="SpendTotal",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("agent", models.CharField(max_length=100)),
                ("day", models.DateTimeField(help_text="When it began, in UTC.")),
                ("writer", models.IntegerField(help_text="The database connection that added it.")),
                ("usd", models.FloatField(help_text="With what the peers that it asked spent.")),
                ("visitors_usd", models.FloatField(help_text="The part for its own visitors.")),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("agent", "day", "writer"), name="one_spend_total_per_writer"
                    )
                ],
            },
        ),
        migrations.RunPython(fill, migrations.RunPython.noop),
    ]
