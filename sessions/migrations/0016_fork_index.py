from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0015_fair_queue"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("type", "session.forked")),
                fields=["session"],
                name="event_fork",
            ),
        ),
    ]
