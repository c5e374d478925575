from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("channels_app", "0006_payload_help"),
    ]

    operations = [
        migrations.AlterField(
            model_name="delivery",
            name="kind",
            field=models.CharField(
                choices=[
                    ("request", "Request"),
                    ("incoming", "Incoming"),
                    ("deferred", "Deferred work"),
                    ("event", "Event handler"),
                    ("hook", "Hook"),
                    ("notification", "Notification"),
                ],
                max_length=12,
            ),
        ),
    ]
