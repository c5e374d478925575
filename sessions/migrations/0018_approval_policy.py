from typing import Any

from django.db import migrations, models
from django.db.models.functions import Coalesce, NullIf


def name_requesters(apps: Any, schema_editor: Any) -> None:
    turn = apps.get_model("agent_sessions", "Turn").objects.filter(uid=models.OuterRef("turn_uid"))
    sender = Coalesce(NullIf("sender", models.Value("")), "session__owner")
    requester = models.Subquery(turn.annotate(who=sender).values("who"))
    approvals = apps.get_model("agent_sessions", "Approval").objects.filter(kind="approval")
    approvals.update(requester=Coalesce(requester, models.Value("")))


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0017_files"),
    ]

    operations = [
        migrations.AddField(
            model_name="approval",
            name="approvers",
            field=models.JSONField(
                blank=True,
                db_default=[],
                default=list,
                help_text="Of this revision: by, at and reason.",
            ),
        ),
        migrations.AddField(
            model_name="approval",
            name="by",
            field=models.CharField(
                choices=[("staff", "Staff"), ("user", "User")],
                db_default="staff",
                default="staff",
                max_length=5,
            ),
        ),
        migrations.AddField(
            model_name="approval",
            name="count",
            field=models.PositiveSmallIntegerField(db_default=1, default=1),
        ),
        migrations.AddField(
            model_name="approval",
            name="description",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="approval",
            name="editable",
            field=models.JSONField(blank=True, db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="approval",
            name="group_names",
            field=models.TextField(
                blank=True, db_default="", default="", help_text="Each between two line breaks."
            ),
        ),
        migrations.AddField(
            model_name="approval",
            name="input_key",
            field=models.CharField(blank=True, db_default="", default="", max_length=20),
        ),
        migrations.AddField(
            model_name="approval",
            name="input_schema",
            field=models.TextField(db_default="{}", default="{}", help_text="JSON."),
        ),
        migrations.AddField(
            model_name="approval",
            name="requested_input",
            field=models.TextField(
                blank=True, db_default="", default="", help_text="JSON. Empty unless it was edited."
            ),
        ),
        migrations.AddField(
            model_name="approval",
            name="requester",
            field=models.CharField(blank=True, db_default="", default="", max_length=200),
        ),
        migrations.AddField(
            model_name="approval",
            name="revision",
            field=models.PositiveIntegerField(
                db_default=0, default=0, help_text="Counts the edits."
            ),
        ),
        migrations.AddField(
            model_name="approval",
            name="stubbed",
            field=models.BooleanField(
                db_default=False, default=False, help_text="It will not run."
            ),
        ),
        migrations.AddField(
            model_name="approval",
            name="summary",
            field=models.TextField(
                blank=True, db_default="", default="", help_text="By `describe`."
            ),
        ),
        migrations.AddField(
            model_name="approval",
            name="wait",
            field=models.BooleanField(db_default=True, default=True),
        ),
        migrations.RunPython(name_requesters, migrations.RunPython.noop),
    ]
