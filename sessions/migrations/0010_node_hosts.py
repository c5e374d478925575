from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0009_spend_from_logs"),
    ]

    operations = [
        migrations.AddField(
            model_name="node",
            name="hosts",
            field=models.JSONField(default=dict, help_text="How each agent's process is doing."),
        ),
        migrations.AddField(
            model_name="node",
            name="load_problems",
            field=models.JSONField(default=dict, help_text="Why deployed agents do not load."),
        ),
    ]
