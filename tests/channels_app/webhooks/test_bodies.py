"""Uploaded files, compressed bodies and JSON of very many values, at a channel's routes."""

import gzip
import hashlib
import json
import random
import zlib

import httpx
import pytest

from tests.channels_app.ticket_system import sign
from tests.servers import error_of, eventually, ok

PHOTO = random.Random(0).randbytes(205_850)
GZIP = {"Content-Encoding": "gzip"}
NOTE = json.dumps({"caption": "é & ü"}).encode()


def digest(content):
    return hashlib.sha256(content).hexdigest()


def post(ticket_system, route, body, headers=(), signed=None):
    headers = {"X-Proof": sign(body if signed is None else signed)} | dict(headers)
    return ticket_system.api.post(f"/channels/uploads/{route}", content=body, headers=headers)


def form(*parts):
    request = httpx.Request("POST", "http://desk", files=parts)
    return request.read(), {"Content-Type": request.headers["Content-Type"]}


def test_a_field_of_bytes_gets_an_upload_unchanged(ticket_system):
    text = "\ufeffé\x00\r\n".encode()
    parts = [("photo", ("a.jpg", PHOTO)), ("caption", (None, "é & ü"))]
    # `curl -F 'pages=<file'` sends a file with no name.
    parts += [("pages", (None, PHOTO)), ("pages", ("b.txt", text))]
    assert ok(post(ticket_system, "typed", *form(*parts))) == {
        "caption": "é & ü",
        "photo": digest(PHOTO),
        "pages": [digest(PHOTO), digest(text)],
    }


def test_a_field_with_no_type_gets_text_only_if_the_file_is_text(ticket_system):
    files = {"photo": PHOTO, "zeros": bytes(9), "größe": "é".encode()}
    found = ok(post(ticket_system, "untyped", *form(*files.items())))
    assert found == {"photo": digest(PHOTO), "zeros": digest(bytes(9)), "größe": "é"}


def test_a_file_that_is_no_text_is_refused_for_a_field_of_text(ticket_system):
    refused = post(ticket_system, "typed", *form(("caption", PHOTO)))
    assert error_of(refused) == (400, "invalid_request")
    assert "caption: It is not UTF-8 text" in refused.text and "bytes" in refused.text


@pytest.mark.parametrize(
    ("route", "body", "headers"),
    [
        ("typed", *form(("caption", (None, b"caf\xe9")))),
        ("untyped", *form(("caption", (None, b"caf\xe9")))),
        ("untyped", b"caption=caf%E9", {"Content-Type": "application/x-www-form-urlencoded"}),
        ("text", b"caf\xe9", {"Content-Type": "text/plain"}),
    ],
    ids=["typed field", "untyped field", "encoded form", "whole body"],
)
def test_text_that_is_not_utf_8_is_refused_and_not_damaged(ticket_system, route, body, headers):
    refused = post(ticket_system, route, body, headers)
    assert error_of(refused) == (400, "invalid_request") and "not UTF-8" in refused.text


@pytest.mark.parametrize(
    ("encoding", "packed"),
    [
        ("gzip", gzip.compress(NOTE)),
        ("X-GZip", gzip.compress(NOTE[:5]) + gzip.compress(NOTE[5:])),
        ("deflate", zlib.compress(NOTE)),
    ],
    ids=["gzip", "two members", "deflate"],
)
def test_a_compressed_body_is_read_whichever_form_its_sender_signed(
    ticket_system, encoding, packed
):
    headers = {"Content-Encoding": encoding}
    for signed in (packed, NOTE):
        assert ok(post(ticket_system, "typed", packed, headers, signed))["caption"] == "é & ü"
    assert error_of(post(ticket_system, "typed", packed, headers, b"{}")) == (
        401,
        "unauthenticated",
    )
    assert ok(post(ticket_system, "whole", packed, headers)) == {
        "body": digest(NOTE),
        "sent": digest(packed),
    }


def test_a_gzip_file_that_is_the_content_itself_is_left_alone(ticket_system):
    packed = gzip.compress(NOTE)
    found = ok(post(ticket_system, "whole", packed, {"Content-Type": "application/gzip"}))
    assert found == {"body": digest(packed), "sent": digest(packed)}


def test_the_body_limit_holds_for_the_decompressed_size(ticket_system):
    megabyte = gzip.compress(bytes(2**20))
    assert ticket_system.api.delete("/channels/forms/notes/1", headers=GZIP).status_code == 204
    assert error_of(post(ticket_system, "whole", megabyte * 32 + gzip.compress(b"0"), GZIP)) == (
        413,
        "too_large",
    )


@pytest.mark.parametrize(
    "body",
    [NOTE, gzip.compress(NOTE)[:-3], gzip.compress(NOTE) + b"more", gzip.compress(b"") * 5000],
    ids=["plain", "cut short", "trailing", "endless members"],
)
def test_a_body_that_does_not_decompress_is_refused_with_the_cause(ticket_system, body):
    refused = post(ticket_system, "whole", body, GZIP)
    assert error_of(refused) == (400, "invalid_request") and "Content-Encoding" in refused.text


def test_a_replay_gets_the_bytes_of_a_compressed_upload(ticket_system):
    body, headers = form(("photo", PHOTO), ("caption", (None, "replayed")))
    first = post(ticket_system, "typed", gzip.compress(body), headers | GZIP)
    assert ok(first)["photo"] == digest(PHOTO)

    page = ticket_system.press(first.headers["X-Agent-Delivery"], "replay").url.path

    assert eventually(lambda: digest(PHOTO) in ticket_system.operator.read(page))
    assert page != f"{ticket_system.page(first.headers['X-Agent-Delivery'])}change/"


@pytest.mark.parametrize("route", ["untyped", "by-hand"])
def test_json_of_too_many_values_is_refused(ticket_system, route):
    body = b'{"a": [' + b"[]," * 1_000_000 + b"[]]}"
    refused = post(ticket_system, route, gzip.compress(body), GZIP)
    assert error_of(refused) == (413, "too_large") and "1,000,000 values" in refused.text
