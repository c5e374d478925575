import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0007_senders_and_pending_files"),
    ]

    operations = [
        migrations.CreateModel(
            name="Spend",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("agent", models.CharField(max_length=100)),
                (
                    "top_id",
                    models.CharField(
                        help_text="The session at the top of its family.", max_length=40
                    ),
                ),
                ("parent_id", models.CharField(blank=True, max_length=40)),
                ("session_id", models.CharField(max_length=40)),
                ("turn_uid", models.CharField(max_length=40, verbose_name="turn id")),
                ("input_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("usd", models.FloatField(help_text="Null if the price is unknown.", null=True)),
                (
                    "cut_off",
                    models.BooleanField(
                        default=False, help_text="An estimate that is in no event."
                    ),
                ),
                (
                    "limit_usd",
                    models.FloatField(help_text="Its session's own limit at the time.", null=True),
                ),
                (
                    "claim",
                    models.CharField(
                        blank=True, help_text="Set until it is settled.", max_length=40
                    ),
                ),
                (
                    "reserved_usd",
                    models.FloatField(default=0, help_text="What it may still add to `usd`."),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["at"], name="spend_by_time"),
                    models.Index(fields=["top_id"], name="spend_by_family"),
                ],
            },
        ),
    ]
