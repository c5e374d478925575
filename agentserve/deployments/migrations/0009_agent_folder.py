from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("deployments", "0008_confinement"),
    ]

    operations = [
        migrations.AddField(
            model_name="generation",
            name="agent_folder",
            field=models.CharField(
                blank=True,
                default="",
                help_text="Its place in a source that also holds a Django project.",
                max_length=1000,
            ),
        ),
    ]
