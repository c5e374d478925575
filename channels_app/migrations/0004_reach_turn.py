import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0006_node_loaded"),
        ("channels_app", "0003_leases"),
    ]

    operations = [
        migrations.AddField(
            model_name="reach",
            name="turn",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="agent_sessions.turn",
                to_field="uid",
            ),
        ),
    ]
