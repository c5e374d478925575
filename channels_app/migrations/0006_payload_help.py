from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("channels_app", "0005_link_turns")]
    operations = [
        migrations.AlterField(
            "delivery", "payload", models.TextField(help_text="JSON. Secrets in it are not masked.")
        )
    ]
