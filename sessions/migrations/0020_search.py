import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0019_turn_after_approval"),
    ]

    operations = [
        migrations.CreateModel(
            name="SearchWords",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="words",
                        serialize=False,
                        to="agent_sessions.session",
                    ),
                ),
                (
                    "next_index",
                    models.PositiveIntegerField(
                        default=0, help_text="The first event not read yet."
                    ),
                ),
                (
                    "shown",
                    models.TextField(blank=True, help_text="The words that an end user is shown."),
                ),
                ("hidden", models.TextField(blank=True, help_text="All the others.")),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="session",
            name="messaged_at",
            field=models.DateTimeField(
                default=django.utils.timezone.now, help_text="Of its latest message."
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["agent", "messaged_at", "id"], name="session_by_message"),
        ),
    ]
