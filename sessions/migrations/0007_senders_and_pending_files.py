import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0006_node_loaded"),
    ]

    operations = [
        migrations.AddField(
            model_name="turn",
            name="blocks_queue",
            field=models.BooleanField(
                db_default=False,
                help_text="A direct write. No turn of its session starts until it ends.",
            ),
        ),
        migrations.AddField(
            model_name="turn",
            name="sender",
            field=models.CharField(
                blank=True,
                db_default="",
                help_text="If empty, the session's owner.",
                max_length=200,
            ),
        ),
        migrations.AddField(
            model_name="turn",
            name="sent_state",
            field=models.BooleanField(db_default=False, help_text="Its message came with state."),
        ),
        migrations.CreateModel(
            name="PendingFiles",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("turn_uid", models.CharField(max_length=40, verbose_name="turn id")),
                ("files", models.TextField(help_text="JSON: each path with its text.")),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pending_files",
                        to="agent_sessions.session",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
    ]
