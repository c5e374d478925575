import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="Target",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                (
                    "kind",
                    models.CharField(
                        choices=[("email", "Email"), ("slack", "Slack"), ("webhook", "Webhook")],
                        max_length=12,
                    ),
                ),
                ("agent", models.CharField(blank=True, max_length=100)),
                ("address", models.CharField(blank=True, max_length=2000)),
                (
                    "via",
                    models.CharField(
                        blank=True, help_text="The agent's Slack channel.", max_length=200
                    ),
                ),
                (
                    "secret",
                    models.TextField(blank=True, help_text="Encrypted. It signs a webhook."),
                ),
                ("enabled", models.BooleanField(default=True)),
                (
                    "group",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="auth.group",
                    ),
                ),
            ],
            options={
                "verbose_name": "notification",
            },
        ),
    ]
