"""Workspaces that are outside the state root, in a backup and after a restore."""

import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from agentserve.testing import ScriptedModel, say
from tests.cli.shell import agentserve
from tests.servers import Chat, ServerProcess, ok


@pytest.fixture(scope="module")
def saved(make_site, tmp_path_factory):
    """A stopped server, and its backup. `jobs` has a `cwd`, and `shared` a `workspace_dir`."""
    folder = tmp_path_factory.mktemp("outside")
    for slug, setting in (("jobs", "cwd"), ("shared", "workspace_dir")):
        agent = folder / "agents" / slug / "agent"
        agent.mkdir(parents=True)
        (agent / "instructions.md").write_text("Help.")
        (agent / "agent.toml").write_text(f'{setting} = "{folder / slug}"')
    (folder / "shared").mkdir()
    with (
        ScriptedModel(respond=lambda request: say("Kept.")) as model,
        closing(make_site(folder / "agents", model.env)) as site,
    ):
        chat = site.agent("jobs").start("Keep", workspaceFiles={"notes/a.txt": "saved"})
        other = site.agent("shared").start("Keep", workspaceFiles={"b.txt": "shared"})
        for each in (chat, other, site.agent("jobs").start("Keep no file")):
            each.settle()
    workspace, file = folder / "jobs" / chat.id, folder / "backup.tar.gz"
    (workspace / "link").symlink_to(folder / "shared")
    done = agentserve("backup", file, "--state-root", site.state_root, env=site.env)
    return SimpleNamespace(
        folder=folder, site=site, chat=chat, workspace=workspace, file=file, done=done
    )


@pytest.fixture
def changed(saved):
    """The workspace has changed since the backup."""
    (saved.workspace / "notes").mkdir(parents=True, exist_ok=True)
    (saved.workspace / "notes/a.txt").write_text("later")


def restore(saved, state_root, env, *flags):
    return agentserve("restore", saved.file, "--state-root", state_root, *flags, env=env).stdout


def test_a_backup_names_what_it_leaves_out(saved):
    left_out = saved.done.stderr
    assert f"{saved.folder / 'shared'}" in left_out and "workspace_dir" in left_out
    assert f"{saved.folder / 'jobs'}" not in left_out


def test_a_lost_workspace_is_restored_to_its_place_under_cwd(saved, databases, tmp_path):
    shutil.rmtree(saved.folder / "jobs")
    env = saved.site.env | databases.empty()
    restore(saved, tmp_path / "state", env)

    assert (saved.workspace / "notes/a.txt").read_text() == "saved"
    assert (saved.workspace / "link").readlink() == saved.folder / "shared"
    with closing(ServerProcess(saved.site.path, tmp_path, env, {})) as site:
        chat = Chat(site.agent("jobs"), saved.chat.accepted)
        assert chat.agent.get(f"{chat.path}/files/notes/a.txt").text == "saved"
        ok(chat.agent.delete(chat.path))
    assert list((saved.folder / "jobs").iterdir()) == []


def test_a_restore_beside_the_original_leaves_its_workspace_alone(
    saved, changed, databases, tmp_path
):
    said = restore(saved, tmp_path / "state", saved.site.env | databases.empty())

    slot = tmp_path / "state/workspaces/jobs" / saved.chat.id
    assert not slot.is_symlink() and (slot / "notes/a.txt").read_text() == "saved"
    assert (saved.workspace / "notes/a.txt").read_text() == "later"
    assert f"{saved.folder / 'jobs'}" in said and "in the state root" in said


def test_a_restore_in_place_keeps_the_later_workspace_aside(saved, changed):
    restore(saved, saved.site.state_root, saved.site.env, "--force")

    assert (saved.workspace / "notes/a.txt").read_text() == "saved"
    [aside] = saved.site.state_root.glob(f"replaced-*/workspaces/jobs/{saved.chat.id}")
    assert (aside / "notes/a.txt").read_text() == "later"
