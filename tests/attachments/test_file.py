import base64
import random

import pytest

from agentserve import Context, File, ToolError, tool

PNG = b"\x89PNG\r\n\x1a\n" + bytes(8)


@pytest.mark.parametrize(
    ("file", "name", "media_type"),
    [
        (File(PNG), "file.png", "image/png"),
        (File(PNG, "photo.jpg", "image/jpeg"), "photo.jpg", "image/png"),
        (File(b"a,b", "A.CSV", "application/octet-stream"), "A.CSV", "text/csv"),
        (File(b"a", "a", "Text/Plain; charset=utf-8"), "a", "text/plain"),
        (File(b"a", "../../etc/passwd"), "passwd", "application/octet-stream"),
        (File(b"a", "C:\\Users\\ada\\r\u202e\r\n.txt"), "r.txt", "text/plain"),
        (File(b"a", "..", "text/plain"), "file.txt", "text/plain"),
        (File(b"a", "é" * 500 + ".txt"), "é" * 98 + ".txt", "text/plain"),
    ],
)
def test_a_file_gets_a_safe_name_and_its_true_type(file, name, media_type):
    assert (file.name, file.media_type) == (name, media_type)


def test_base64_is_read_in_each_of_its_usual_spellings():
    content = random.Random(1).randbytes(200)
    plain = base64.b64encode(content).decode()
    unpadded = base64.urlsafe_b64encode(content).decode().rstrip("=")
    for text in (plain, base64.encodebytes(content).decode(), unpadded, f"data:a/b;base64,{plain}"):
        assert File.from_json({"data": text}).data == content


def test_a_unit_test_gives_a_context_its_files():
    old, new, other = File(b"1", "a.txt"), File(b"2", "a.txt"), File(b"3", "b.txt")
    files = Context(files=[old, new, other]).sync.files
    assert (files.get("a.txt"), files.get(), files.get(files.list()[0].id)) == (new, other, old)
    with pytest.raises(ToolError, match=r"The files are: a\.txt, b\.txt"):
        files.get("c.txt")


def test_a_tool_that_takes_a_file_is_told_to_take_its_name():
    def resize(photos: list[File]) -> None:
        """Resize them."""

    with pytest.raises(TypeError, match=r"ctx\.files\.get"):
        assert tool(resize).schema
