from typing import Any

from django.db import migrations

# The words are split and stemmed before they get here, so each engine only has to index them.
_CREATE = {
    "sqlite": ["CREATE VIRTUAL TABLE knowledge_words USING fts5(words, tokenize = 'ascii')"],
    "postgresql": [
        "CREATE TABLE knowledge_words (id bigint PRIMARY KEY, length integer NOT NULL, words tsvector NOT NULL)",
        # Every search reads the whole pending list.
        "CREATE INDEX knowledge_words_gin ON knowledge_words USING gin (words) WITH (gin_pending_list_limit = 512)",
    ],
}


def create(apps: Any, editor: Any) -> None:
    for statement in _CREATE[editor.connection.vendor]:
        editor.execute(statement)


def drop(apps: Any, editor: Any) -> None:
    for table in ("knowledge_words", "knowledge_vectors"):
        editor.execute(f"DROP TABLE IF EXISTS {table}")


class Migration(migrations.Migration):
    dependencies = [("knowledge", "0001_initial")]

    operations = [migrations.RunPython(create, drop)]
