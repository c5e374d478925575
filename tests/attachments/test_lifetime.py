import hashlib
import io
import json
from zipfile import ZipFile

import pytest

from agentserve import File
from tests.attachments.conftest import AGENTS, attached, fetch, on_disk, order, start, unique
from tests.cli.shell import agentserve
from tests.servers import data, error_of, eventually, ok


def test_a_file_stays_until_its_session_and_all_forks_have_gone(studio_site, new_user):
    user, file, own = new_user(), unique(), unique()
    chat = start(user, "Keep this.", file)
    [ref] = attached(chat)
    fork = chat.fork(len(chat.events()) - 1, attachments=[own.as_json()])
    ok(user.delete(chat.path))
    assert [fetch(user, each).content for each in attached(fork)] == [file.data, own.data]
    ok(user.delete(fork.path))
    assert on_disk(studio_site, file) == on_disk(studio_site, own) == []
    assert error_of(fetch(user, ref)) == (404, "not_found")


def test_a_users_files_are_exported_and_erased_also_from_anothers_session(
    studio_site, studio, new_user
):
    user = new_user()
    user_id, (own, sent_as, staffs) = user.headers["X-Agent-User"], (unique() for _ in "123")
    start(user, order("make", kind="model"), own).settle()
    shared = start(studio, "Ours.", staffs)
    shared.settle()
    shared.send("Theirs.", attachments=[sent_as.as_json()], sendAs={"id": user_id}).settle()
    with ZipFile(io.BytesIO(studio.get(f"/users/{user_id}/export").content)) as export:
        names = [name for name in export.namelist() if name.startswith("attachments/")]
        assert sorted(map(export.read, names)) == sorted([own.data, sent_as.data, b"page"])
    ok(studio.delete(f"/users/{user_id}"))
    eventually(lambda: not on_disk(studio_site, own) + on_disk(studio_site, sent_as))
    assert [fetch(studio, ref).content for ref in attached(shared)] == [staffs.data]


def test_a_restored_server_has_its_files_but_no_orphan_until_they_expire(
    own_site, model_env, tmp_path
):
    site, (kept, left) = own_site(AGENTS, model_env), (unique() for _ in "12")
    agent = site.agent("studio")
    [ref], [orphan] = (attached(start(agent, "", file)) for file in (kept, left))
    site.kill()
    # As after a kill between storing a file and logging its message, an hour later.
    site.run_python(f"""
from django.utils import timezone
from sessions.models import SessionFile, StoredFile
SessionFile.objects.filter(file_id={orphan["id"]!r}).delete()
StoredFile.objects.update(check_at=timezone.now())
""")
    for command in (["backup"], ["restore", "--force"]):
        arguments = [*command, tmp_path / "backup.tar.gz", "--state-root", site.state_root]
        agentserve(*arguments, env=site.env)
    assert list(site.state_root.glob("replaced-*/files"))
    site.start()
    eventually(lambda: not on_disk(site, left))
    assert fetch(site.agent("studio"), ref).content == kept.data
    site.stop()
    site.env["AGENTSERVE_RETENTION_DAYS"] = "0.000000001"
    site.manage("shell", "-c", "from sessions.retention import erase_expired; erase_expired()")
    assert not on_disk(site, kept)


def test_files_go_through_any_storage_of_djangos(own_site, model_env):
    storage = json.dumps({"BACKEND": "django.core.files.storage.InMemoryStorage"})
    site = own_site(AGENTS, model_env | {"AGENTSERVE_FILE_STORAGE": storage})
    agent, file = site.agent("studio"), File(b"abc", "note.txt")
    chat = start(
        agent, order("task", subagent="painter", prompt=f"{order('reverse')} note.txt"), file
    )
    [created] = data(chat.settle(), "file.created")
    assert fetch(agent, created).text == "cba"
    assert not (site.state_root / "files").exists()
    ok(agent.delete(chat.path))
    count = "from sessions.models import StoredFile\nprint(StoredFile.objects.count())"
    assert site.run_python(count) == "0"


@pytest.mark.postgres
def test_a_file_sent_to_one_node_is_used_and_removed_on_another(own_site, model_env):
    first, file = own_site(AGENTS, model_env), unique()
    second = own_site(AGENTS, first.env)
    chat = start(first.agent("studio"), "Keep this.", file)
    [ref] = attached(chat)
    first.kill()
    agent = second.agent("studio")
    assert fetch(agent, ref).content == file.data
    called = ok(agent.call("digest", {"name": file.name}, sessionId=chat.id))
    assert hashlib.sha256(file.data).hexdigest() in called.values()
    ok(agent.delete(chat.path))
    assert not on_disk(first, file)
