import io
import json
import sqlite3
import tarfile
from contextlib import closing

import pytest

from agentserve.backup import BackupError, archive
from tests.cli.shell import agentserve

MANIFEST = {
    "format": "agentserve-backup",
    "version": 1,
    "release": "0.1.0",
    "createdAt": "2026-01-01T00:00:00Z",
    "database": "sqlite",
}
FOLDER, LINK, HARD_LINK = tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


def packed(*entries, content=b"no database", **changes):
    """An archive with further entries, each a file's name or a name and a type."""
    contents = {"manifest.json": json.dumps(MANIFEST | changes).encode(), "database": content}
    result = io.BytesIO()
    with tarfile.open(fileobj=result, mode="w:gz") as tar:
        for entry in (*contents, *entries):
            name, kind = (entry, tarfile.REGTYPE) if isinstance(entry, str) else entry
            member = tarfile.TarInfo(name)
            member.type, member.size = kind, len(contents.get(name, b""))
            member.linkname = ".." if kind in (LINK, HARD_LINK) else ""
            tar.addfile(member, io.BytesIO(contents.get(name, b"")))
    return result.getvalue()


def everything_in(folder):
    files = (path for path in folder.rglob("*") if path.suffix != ".lock")
    return {path: path.is_file() and path.read_bytes() for path in files}


BAD = {
    "empty": (b"", "not a backup"),
    "text": (b"a shopping list", "not a backup"),
    "foreign": (packed(format="other"), "not a backup"),
    "newer format": (packed(version=2, database=None), "format version 2"),
    "newer release": (packed(release="999.0.0"), "made by agentserve 999"),
    "checksum": (packed()[:-8] + bytes(8), "damaged"),
    "absolute": (packed("/escaped"), "has no place"),
    "parent": (packed("files/../../escaped"), "has no place"),
    "parent as a folder": (packed(("files/..", FOLDER)), "has no place"),
    "through a link": (
        packed(("files/a", FOLDER), ("files/a/b", LINK), "files/a/b/escaped"),
        "has no place",
    ),
    "over a link": (packed(("files/a", FOLDER), ("files/a/b", LINK), "files/a/b"), "has no place"),
    "key as a link": (packed(("files/secret.key", LINK)), "has no place"),
    "hard link": (packed(("files/a", FOLDER), ("files/a/b", HARD_LINK)), "has no place"),
    "second database": (packed("files/db.sqlite3-wal"), "has no place"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_archive_is_refused_with_its_cause(name, tmp_path):
    content, cause = BAD[name]
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(BackupError, match=cause):
        archive.check(tmp_path / "bad")


def test_an_archive_cut_at_any_byte_is_refused(tmp_path):
    whole, file = packed("files/secret.key"), tmp_path / "cut"
    file.write_bytes(whole)
    assert archive.check(file).version == 1
    for length in range(2, len(whole)):
        file.write_bytes(whole[:length])
        with pytest.raises(BackupError, match="cut short"):
            archive.check(file)


@pytest.mark.sqlite
def test_a_failed_restore_or_backup_changes_nothing(databases, tmp_path):
    root, file = tmp_path / "state", tmp_path / "file"
    databases.prepare(root)
    with closing(sqlite3.connect(":memory:")) as foreign:
        foreign.execute("CREATE TABLE django_migrations (other)")
        unusable = foreign.serialize()
    for content, cause in (
        (packed()[:-20], "cut short"),
        (packed(database="postgresql"), "Set DATABASE_URL"),
        (packed(), "is damaged"),
        (packed(content=unusable), "cannot be made ready"),
    ):
        file.write_bytes(content)
        before = everything_in(tmp_path)
        refused = agentserve("restore", file, "--force", "--state-root", root, code=1)
        assert cause in refused.stderr
        assert everything_in(tmp_path) == before

    (root / "db.sqlite3").write_text("This was a database once." * 100)
    before = everything_in(tmp_path)
    for target, state, cause in (
        (file, root, "Cannot copy the database"),
        (root / "backup", root, "inside the state root"),
        (file, tmp_path / "mistyped", "There is no state root"),
    ):
        assert cause in agentserve("backup", target, "--state-root", state, code=1).stderr
    assert everything_in(tmp_path) == before


@pytest.mark.postgres
def test_a_load_that_postgresql_refuses_changes_nothing(databases, tmp_path):
    import psycopg

    root, file = tmp_path / "state", tmp_path / "file"
    env = databases.prepare(root)
    root.mkdir()
    (root / "secret.key").write_text("then")
    agentserve("backup", file, "--state-root", root, env=env)
    (root / "secret.key").write_text("now")
    before, command = everything_in(tmp_path), ["restore", file, "--force", "--state-root", root]
    with psycopg.connect(env["DATABASE_URL"]) as other:
        assert "other connections" in agentserve(*command, env=env, code=1).stderr
        other.execute("DROP TABLE auth_group CASCADE")
        other.execute("CREATE VIEW auth_group AS SELECT 1 AS in_the_way")

    assert "psql failed" in agentserve(*command, env=env, code=1).stderr
    assert everything_in(tmp_path) == before
    with psycopg.connect(env["DATABASE_URL"]) as other:
        assert other.execute("SELECT count(*) > 0 FROM django_migrations").fetchone() == (True,)
