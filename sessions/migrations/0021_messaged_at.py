from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0020_search")]

    operations = [
        migrations.RunSQL(
            "UPDATE agent_sessions_session SET messaged_at = COALESCE("
            "(SELECT MAX(created_at) FROM agent_sessions_turn "
            "WHERE session_id = agent_sessions_session.id), created_at)",
            migrations.RunSQL.noop,
        ),
    ]
