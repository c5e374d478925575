from typing import Any

from django.db import migrations, models


def name_makers(apps: Any, schema_editor: Any) -> None:
    """The audit trail says who made each token."""
    tokens = apps.get_model("deployments", "Token").objects
    entries = apps.get_model("deployments", "AuditEntry").objects
    for entry in list(entries.filter(action="token.create", actor__startswith="user:")):
        if (number := entry.detail.get("token", "").rpartition("#")[2]).isdecimal():
            tokens.filter(pk=number).update(person=entry.actor)


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("deployments", "0012_erasure"),
    ]

    operations = [
        migrations.AddField(
            model_name="token",
            name="groups",
            field=models.ManyToManyField(blank=True, related_name="+", to="auth.group"),
        ),
        migrations.AddField(
            model_name="token",
            name="person",
            field=models.CharField(
                blank=True,
                db_default="",
                default="",
                editable=False,
                help_text="The staff account that it counts as in approvals, usually its maker's.",
                max_length=200,
            ),
        ),
        migrations.RunPython(name_makers, migrations.RunPython.noop),
    ]
