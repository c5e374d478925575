from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("schedules", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="reminder",
            name="delivery_id",
            field=models.CharField(blank=True, db_default="", max_length=40),
        ),
        migrations.AddField(
            model_name="run",
            name="missed",
            field=models.PositiveIntegerField(db_default=0, default=0, help_text="How many slots."),
        ),
        migrations.AddField(
            model_name="run",
            name="missed_from",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="missed_until",
            field=models.DateTimeField(null=True),
        ),
    ]
