from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("deployments", "0007_missing_secrets"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="deployment",
            options={
                "permissions": [
                    ("deploy", "Can deploy agents, which runs their code on the server"),
                    (
                        "unconfine",
                        "Can turn off confinement, which gives an agent the server's rights",
                    ),
                ]
            },
        ),
        migrations.AddField(
            model_name="deployment",
            name="confined",
            field=models.BooleanField(default=True, help_text="Whether new generations are."),
        ),
        migrations.AddField(
            model_name="generation",
            name="confinement",
            field=models.CharField(
                choices=[
                    ("on", "On"),
                    ("off", "Off"),
                    ("unavailable", "Unavailable"),
                    ("earlier", "Earlier"),
                ],
                default="earlier",
                max_length=12,
            ),
        ),
        migrations.AddField(
            model_name="generation",
            name="egress_domains",
            field=models.JSONField(help_text="What its confined processes may reach.", null=True),
        ),
    ]
