from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("schedules", "0003_link_reminders"),
    ]

    operations = [
        migrations.AddField(
            model_name="reminder",
            name="sender",
            field=models.CharField(
                blank=True,
                db_default="",
                help_text="Who set it. If empty, the owner.",
                max_length=200,
            ),
        ),
    ]
