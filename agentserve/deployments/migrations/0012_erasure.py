from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("deployments", "0011_end_users"),
    ]

    operations = [
        migrations.CreateModel(
            name="Erasure",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("agent", models.CharField(max_length=100)),
                (
                    "principal",
                    models.CharField(
                        blank=True, help_text="Empty once it finishes.", max_length=200
                    ),
                ),
                (
                    "began_at",
                    models.DateTimeField(help_text="Tokens that were issued earlier are refused."),
                ),
                ("finished_at", models.DateTimeField(db_index=True, null=True)),
                (
                    "due_at",
                    models.DateTimeField(
                        db_index=True, help_text="When a node is to go on.", null=True
                    ),
                ),
                (
                    "recent_sessions",
                    models.JSONField(
                        default=dict, help_text="Each with its workspaces outside the state root."
                    ),
                ),
                (
                    "compacted",
                    models.BooleanField(default=False, help_text="SQLite's file has been, since."),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="logline",
            name="delivery_id",
            field=models.CharField(blank=True, db_default="", default="", max_length=40),
        ),
    ]
