from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("deployments", "0009_agent_folder"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="deployment",
            name="restart_confirmed",
        ),
        migrations.RemoveField(
            model_name="deployment",
            name="restart_reason",
        ),
        migrations.AddField(
            model_name="generation",
            name="manifest",
            field=models.TextField(blank=True, help_text="What its Python declares, encrypted."),
        ),
        migrations.AlterField(
            model_name="generation",
            name="packages",
            field=models.JSONField(
                default=dict, help_text="Versions by name, less the server's own."
            ),
        ),
    ]
