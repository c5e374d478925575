"""A node that lost its turn while it was frozen, at whichever system call, damages no file."""

import asyncio
import itertools
import os
import shutil
import sys
from contextlib import suppress
from io import BytesIO
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from sessions.log.transaction import LostClaim
from sessions.turns.calls import deferred_calls
from sessions.turns.files import turn_files
from sessions.workspaces import attached_files, held_files, message_files
from sessions.workspaces.held_files import HeldFiles

CALLS = {"open", "mkdir", "rename", "replace", "link", "unlink", "rmdir", "listdir", "scandir"}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def read(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def has_claim():
    pass


class Scene:
    """A session's files, and a node that freezes before its `moment`th call of the system."""

    def __init__(self, state, moment):
        self.state, self.moment, self.is_lost = state, moment, False
        self.held = HeldFiles("office", "ses_1", "call_1")
        self.workspace = state / "workspaces/office/ses_1"
        shutil.rmtree(state, ignore_errors=True)
        write(self.workspace, {"bills/a": "10", "draft": "?", "kept": "Mine"})

    def run_the_call(self):
        self.held.take(has_claim)
        write(self.held.folder, {"bills/a": "10 paid", "receipt": "Thanks"})
        (self.held.folder / "draft").unlink()

    def require_claim(self):
        if self.is_lost:
            raise LostClaim

    def freezes(self, work, meanwhile):
        """Return False if the work ended before the moment came."""
        calls = itertools.count()

        def watch(frame, event, function):
            # Opening the folders on the way to another changes nothing and reads nothing.
            is_step = frame.f_code.co_name != "open_folder" or "name" not in frame.f_locals
            counts = event == "c_call" and function.__name__ in CALLS and is_step
            if counts and next(calls) == self.moment:
                self.is_lost = True
                meanwhile(self)

        sys.setprofile(watch)
        try:
            work(self.require_claim)
        except (LostClaim, OSError):
            assert self.is_lost
        finally:
            sys.setprofile(None)
        return self.is_lost


@pytest.fixture
def scenes(tmp_path, monkeypatch):
    config = SimpleNamespace(state=tmp_path / "state")
    monkeypatch.setattr(held_files, "get_config", lambda: config)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    return (Scene(config.state, moment) for moment in itertools.count())


def finish_and_go_on(scene):
    assert scene.held.bring_back(has_claim) == {}
    scene.held.remove()
    assert read(scene.workspace) == {"bills/a": "10 paid", "kept": "Mine", "receipt": "Thanks"}
    write(scene.workspace, {"bills/a": "10", "draft": "?"})
    (scene.workspace / "receipt").unlink()
    scene.expected = read(scene.workspace)


def stop(scene):
    scene.held.remove()
    scene.expected = read(scene.workspace)
    assert scene.expected["kept"] == "Mine" and scene.expected["bills/a"] in ("10", "10 paid")


def run_again(scene):
    scene.held.stop_earlier_runs(has_claim)
    write(scene.held.folder, {"bills/a": "1"})
    scene.expected = read(scene.workspace)


@pytest.mark.parametrize("meanwhile", [finish_and_go_on, stop, run_again])
def test_a_node_that_wakes_while_bringing_files_back_changes_none(scenes, meanwhile):
    for scene in scenes:
        scene.run_the_call()
        if not scene.freezes(scene.held.bring_back, meanwhile):
            break
        assert read(scene.workspace) == scene.expected, scene.moment
        assert not list(scene.state.rglob("*.drafts"))
    assert scene.moment > 20


def test_a_node_that_wakes_while_copying_leaves_the_copy_that_is_up_for_approval(scenes):
    asked = {"bills/a": "11", "draft": "?", "kept": "Mine"}

    def put_up_and_go_on(scene):
        write(scene.workspace, asked)
        scene.held.take(has_claim)
        write(scene.workspace, {"bills/a": "9999", "later": "!"})

    for scene in scenes:
        scene.held.take(has_claim)  # An earlier owner died before its commit.
        if not scene.freezes(scene.held.take, put_up_and_go_on):
            break
        assert read(scene.held.folder) == asked, scene.moment
        assert scene.held.bring_back(has_claim) == {}
        assert read(scene.workspace) == asked | {"bills/a": "9999", "later": "!"}
    assert scene.moment > 20


def test_a_node_that_wakes_while_copying_leaves_no_file_of_a_deleted_session(scenes):
    def delete(scene):
        held_files.remove_all("ses_1")
        shutil.rmtree(scene.workspace)

    for scene in scenes:
        if not scene.freezes(scene.held.take, delete):
            break
        assert read(scene.state) == {}, scene.moment
    assert scene.moment > 20


def test_a_node_that_wakes_while_copying_an_attachment_leaves_what_a_command_made_of_it(
    scenes, monkeypatch
):
    scene = next(scenes)

    def open_late(file_id):
        write(scene.workspace, {"attachments/a.csv": "Sorted"})
        return BytesIO(b"As sent")

    monkeypatch.setattr(attached_files.storage, "open_file", open_late)
    attached_files._copy(scene.workspace, "attachments/a.csv", "file_1")

    assert read(scene.workspace / "attachments") == {"a.csv": "Sorted"}


def test_a_copy_that_is_gone_is_not_taken_for_a_call_that_deleted_everything(scenes):
    (scene := next(scenes)).run_the_call()
    shutil.rmtree(scene.held.folder)

    with pytest.raises(FileNotFoundError):
        scene.held.bring_back(has_claim)
    assert read(scene.workspace).keys() == {"bills/a", "draft", "kept"}


def test_what_a_call_writes_after_its_copy_was_removed_goes_with_the_session(scenes):
    (scene := next(scenes)).run_the_call()
    scene.held.remove()
    write(scene.held.folder, {"late": "4242"})

    held_files.remove_all("ses_1")
    assert not scene.held.folder.exists()


@pytest.fixture
def lost_claim():
    log = SimpleNamespace(agent="office", id="ses_1", top_id="ses_1")
    return SimpleNamespace(token="lost", log=log)


@pytest.mark.django_db(transaction=True)
def test_a_turn_whose_copy_another_node_has_removed_ends_quietly(scenes, lost_claim, caplog):
    (scene := next(scenes)).run_the_call()
    scene.held.remove()

    with pytest.raises(LostClaim):
        asyncio.run(deferred_calls.bring_back(lost_claim, scene.held))
    assert not caplog.records


def test_a_turn_that_is_lost_while_it_waits_to_write_a_messages_files_ends_quietly(
    lost_claim, tmp_path, monkeypatch
):
    monkeypatch.setattr(turn_files, "get_config", lambda: SimpleNamespace(state=tmp_path))
    monkeypatch.setattr(message_files, "due", lambda log: [1])
    monkeypatch.setattr(message_files, "write", Mock(side_effect=LostClaim))

    async def cancel_while_another_has_the_lock():
        async with turn_files.file_lock(tmp_path / "cache/locks/ses_1.lock"):
            turn = asyncio.create_task(
                turn_files.write_message_files(SimpleNamespace(claim=lost_claim))
            )
            writes = set()
            while not writes:
                writes = asyncio.all_tasks() - {turn, asyncio.current_task()}
                await asyncio.sleep(0)
            turn.cancel()
            with suppress(asyncio.CancelledError):
                await turn
        return await asyncio.gather(*writes, return_exceptions=True)

    # asyncio logs the traceback of an error that no task is left to receive.
    assert asyncio.run(cancel_while_another_has_the_lock()) == [None]
