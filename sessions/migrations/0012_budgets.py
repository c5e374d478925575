from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0011_turn_user"),
    ]

    operations = [
        migrations.CreateModel(
            name="TurnRate",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("agent", models.CharField(max_length=100)),
                ("sender", models.CharField(max_length=200)),
                ("began", models.FloatField(help_text="When that minute began, in Unix time.")),
                ("turns", models.PositiveIntegerField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="spend",
            name="by_visitor",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="spend",
            name="caps",
            field=models.TextField(
                blank=True, db_default="", help_text="JSON: the budgets over it."
            ),
        ),
        migrations.AddField(
            model_name="spend",
            name="model",
            field=models.TextField(blank=True, db_default=""),
        ),
        migrations.AddField(
            model_name="spend",
            name="sender",
            field=models.CharField(
                blank=True,
                db_default="",
                help_text="Empty once the user is erased.",
                max_length=200,
            ),
        ),
        migrations.AddField(
            model_name="spend",
            name="top_agent",
            field=models.CharField(
                blank=True,
                db_default="",
                help_text="The agent that its sender wrote to.",
                max_length=100,
            ),
        ),
        migrations.AddField(
            model_name="spend",
            name="via",
            field=models.TextField(
                blank=True, db_default="", help_text="The peers in between, as /a/b/."
            ),
        ),
        migrations.AddIndex(
            model_name="spend",
            index=models.Index(fields=["sender", "top_agent", "at", "usd"], name="spend_by_sender"),
        ),
        migrations.AddIndex(
            model_name="spend",
            index=models.Index(
                condition=models.Q(("claim__gt", "")), fields=["claim"], name="spend_unsettled"
            ),
        ),
        migrations.AddConstraint(
            model_name="turnrate",
            constraint=models.UniqueConstraint(
                fields=("agent", "sender"), name="one_turn_rate_per_user"
            ),
        ),
    ]
