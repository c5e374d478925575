import os

import pytest

from agentserve.harness.workspace.writes import add_file, check_paths, write_files


def test_files_are_written_as_given(tmp_path):
    write_files(tmp_path / "new", {"a/b/é.txt": "one\r\ntwo\0", "./c": ""})
    assert (tmp_path / "new/a/b/é.txt").read_bytes() == "one\r\ntwo\ufffd".encode()
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == ["a", "c"]


@pytest.mark.parametrize(
    "name",
    [
        *["", ".", "a/", "/a", "C:/a", "../a", "a/../../b", "..\\a", "a\0", "\ud800"],
        *["é" * 128, "a/" * 100 + "b", "ok/inside", "./ok"],
    ],
)
def test_a_bad_path_is_named_without_touching_the_disk(name):
    with pytest.raises(ValueError, match="The path") as caught:
        check_paths({"ok": "", name: ""})
    assert repr(name[:200]) in str(caught.value)


@pytest.mark.parametrize("name", ["out/a", "dangling", "folder", "file/a", "loop/a", "here/first"])
def test_a_clash_with_the_disk_is_refused_before_anything_is_written(tmp_path, name):
    root = tmp_path / "workspace"
    (root / "folder").mkdir(parents=True)
    (root / "file").touch()
    links = {"out": tmp_path, "dangling": tmp_path / "new", "loop": "loop", "here": "."}
    for link, target in links.items():
        (root / link).symlink_to(target)
    with pytest.raises(ValueError, match=name):
        write_files(root, {"first": "", name: ""})
    assert not (root / "first").exists()
    assert list(tmp_path.iterdir()) == [root]


def test_a_link_in_the_drafts_place_brings_no_outside_file_in(tmp_path, monkeypatch):
    (outside := tmp_path / "outside").write_text("Not the workspace's")
    (workspace := tmp_path.resolve() / "workspace").mkdir()

    def swap_the_draft(descriptor):
        for draft in workspace.glob(".draft-*"):
            draft.unlink()
            draft.symlink_to(outside)

    monkeypatch.setattr(os, "fsync", swap_the_draft)
    add_file(workspace / "order.txt", b"Order 4172")
    assert outside.stat().st_nlink == 1 and (workspace / "order.txt").is_symlink()
