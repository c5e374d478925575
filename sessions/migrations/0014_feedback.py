import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0013_spend_senders"),
    ]

    operations = [
        migrations.CreateModel(
            name="Feedback",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("turn_uid", models.CharField(max_length=40, verbose_name="turn id")),
                ("agent", models.CharField(max_length=100)),
                ("sender", models.CharField(help_text="Who rated it.", max_length=200)),
                (
                    "rating",
                    models.CharField(choices=[("up", "Up"), ("down", "Down")], max_length=4),
                ),
                ("comment", models.TextField(blank=True)),
                (
                    "updated_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="feedback",
                        to="agent_sessions.session",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["agent", "sender"], name="feedback_by_sender")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("session", "turn_uid", "sender"), name="one_rating_per_caller"
                    )
                ],
            },
        ),
    ]
