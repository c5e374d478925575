import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("deployments", "0013_token_groups"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="SlackAccount",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "member_id",
                    models.CharField(
                        help_text="Slack shows it in the menu of a profile. This member decides as this user.",
                        max_length=41,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[UW][A-Z0-9]{2,40}\\Z", "Give an ID such as U0123ABCD."
                            )
                        ],
                        verbose_name="member ID",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="slack_accounts",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "Slack account",
                "default_permissions": (),
            },
        ),
    ]
