import io
import os
import random
import struct
import zlib
from datetime import datetime

import pytest
from openpyxl import Workbook
from PIL import Image

from agentserve.documents.formats import detection
from agentserve.documents.reader import read_file
from agentserve.documents.types import MAX_PICTURE_BYTES, MAX_TEXT_CHARS, Unreadable
from tests.documents.samples import archive, docx, opened, paragraph, pdf, picture, saved, table


@pytest.fixture
def read(tmp_path):
    """Reads in this process, which saves a child for each case."""

    def read(name, content, reader=detection.read):
        (path := tmp_path / "original").write_bytes(content)
        return reader(path, name, "")

    return read


def png_claiming(width, height):
    """A small file whose header promises a huge picture."""
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    real = picture()
    return real[:12] + header + struct.pack(">I", zlib.crc32(header)) + real[33:]


def test_a_photo_comes_back_upright_and_small_with_no_metadata(read):
    photo = Image.new("RGB", (3200, 1600), "blue")
    photo.paste("red", (0, 0, 1600, 1600))
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "A camera's maker"})
    result = read("photo.png", saved(photo, "JPEG", exif=exif), read_file)
    image = opened(result.data)
    assert (result.media_type, result.width, result.height) == ("image/jpeg", 784, 1568)
    assert image.size == (784, 1568) and not image.getexif()
    assert image.getpixel((392, 100))[0] > 240 and image.getpixel((392, 1400))[2] > 240


@pytest.mark.parametrize(
    ("content", "colour"),
    [
        *((picture(format=f), (255, 0, 0)) for f in ("PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")),
        (picture((0, 255, 255, 0), format="JPEG", mode="CMYK"), (255, 0, 0)),
        (picture((0, 0, 0, 0), mode="RGBA"), (255, 255, 255)),
        (picture(1, mode="1"), (255, 255, 255)),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
def test_every_kind_of_image_keeps_its_colour(read, content, colour):
    pixel = opened(read("x", content).data).getpixel((5, 5))
    assert pixel == pytest.approx(colour, abs=6)


@pytest.mark.parametrize(
    ("mode", "paper", "ink"),
    [("RGBA", (0, 0, 0, 0), "black"), ("RGBA", (0, 0, 0, 0), "white"), ("I;16", 60_000, 3_000)],
)
def test_ink_stays_visible_on_transparent_paper_and_in_deep_greys(read, mode, paper, ink):
    image = Image.new(mode, (20, 20), paper)
    image.paste(Image.new(mode, (10, 20), ink))
    shown = opened(read("x.png", saved(image)).data).convert("L")
    assert abs(shown.getpixel((2, 2)) - shown.getpixel((17, 2))) > 100


def test_a_picture_that_compresses_badly_is_held_to_the_size_limit(read):
    noise = Image.frombytes("RGB", (1200, 1200), random.Random(1).randbytes(3 * 1200**2))
    assert len(read("noise.bmp", saved(noise, "BMP")).data) <= MAX_PICTURE_BYTES


def test_a_pdf_is_read_by_page_and_a_page_with_no_text_says_so(read):
    document = read("invoice", pdf("Total: 42.10", ""), read_file)
    assert document.text == "[Page 1]\nTotal: 42.10\n\n[Page 2]\n(no text)"
    assert not read("scan.pdf", pdf("", "")).has_text


def test_a_word_document_keeps_its_tables_and_its_header(read):
    body = paragraph("Dear Zoë, a_b") + table(["Item", "Price"], ["A|B", "3"])
    assert read("letter.docx", docx(body, header="Ref 77"), read_file).text == (
        "Dear Zoë, a_b\n\n| Item | Price |\n| --- | --- |\n| A\\|B | 3 |\n\n[Page header]\nRef 77"
    )


def test_a_workbook_shows_what_a_person_sees_in_its_cells(read):
    book = Workbook()
    book.active.title = "Orders"
    book.active.append(["a,b", 0.1 + 0.2, 0.25, 1234, 9.5, datetime(2026, 1, 2), True, "=B1*2"])
    for cell, form in {"C1": "0%", "D1": "00000", "E1": "#,##0.00 [$€-407]"}.items():
        book.active[cell].number_format = form
    notes = book.create_sheet("Notes")
    notes["B2"], notes.sheet_state = "late", "hidden"
    book.save(buffer := io.BytesIO())
    assert read("orders.xlsx", buffer.getvalue(), read_file).text == (
        '[Sheet Orders]\n"a,b",0.3,25%,01234,9.5 €,2026-01-02,TRUE,=B1*2\n\n'
        "[Sheet Notes, hidden]\n\n,late"
    )


@pytest.mark.parametrize(
    ("form", "shown"),
    [
        ('"R$"\\ #,##0.00', "1500 R$"),
        ('#,##0.00\\ "zł";[Red]\\-#,##0.00\\ "zł"', "1500 zł"),
        ('_($* #,##0.00_);_($* \\(#,##0.00\\);_($* "-"??_)', "1500 $"),
        ('0 "kg"', "1500 kg"),
        ('[$-409]#,##0,"k"', "1500"),
    ],
)
def test_a_number_keeps_the_unit_of_its_format(read, form, shown):
    book = Workbook()
    book.active["A1"], book.active["A1"].number_format = 1500, form
    book.save(buffer := io.BytesIO())
    assert read("a.xlsx", buffer.getvalue()).sections[0].text == shown


def test_a_pages_cells_stay_in_their_columns(read):
    page = """<table><tr><th>Region<th>Item<th>Tax<tr><td rowspan=2>North<td>Lamp<td rowspan=3>5
    <tr><td>Desk<tr><td><table><tr><td>a<td>b</table></table>"""
    assert read("a.html", page.encode()).text.splitlines()[2:] == [
        "| North | Lamp | 5 |",
        "| North | Desk | 5 |",
        r"| \| a \| b \| \| --- \| --- \| |  | 5 |",
    ]


def test_a_web_page_is_read_without_its_code(read):
    page = """<title>Help</title><style>p {}</style><script>run()</script><h1>Returns</h1>
    <p>See <a href="/r">this</a> <img src="data:image/png;base64,AAAA" alt="logo"></p>
    <noscript><p>Turn scripts on</p></noscript>"""
    assert read("help.html", page.encode()).text == (
        "Help\n\n# Returns\n\nSee [this](/r) [picture: logo]"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_text_is_the_same_however_it_was_saved(read, encoding, ending):
    text = "name;price\nCafé Müller;£5\nJosé Peña;3 €\n"
    document = read("prices.csv", text.replace("\n", ending).encode(encoding))
    assert document.text == text


@pytest.mark.parametrize(
    ("text", "encoding"), [("Michał;Łódź", "cp1250"), ("Ayşe", "cp1254"), ("£5", "cp1252")]
)
def test_an_encoding_is_read_where_a_page_names_it_and_is_never_guessed(read, text, encoding):
    page = f'<meta charset="{encoding.replace("cp", "windows-")}"><p>{text}'
    assert read("page.html", page.encode(encoding)).text == text
    with pytest.raises(Unreadable, match=r"is not UTF-8 text\. Save it with the encoding UTF-8"):
        read("people.csv", text.encode(encoding))


def test_a_text_past_the_limit_says_that_it_was_cut(read):
    document = read("long.txt", b"word " * (MAX_TEXT_CHARS // 5 + 1))
    assert document.text.endswith("[Only the first 5,000,000 characters of the file are read.]")


_OLD_OFFICE = b"\xd0\xcf\x11\xe0" + bytes(600)
UNREADABLE = {
    "locked.pdf": (pdf("Secret", locked=True), "encrypted"),
    "locked.docx": (_OLD_OFFICE + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
    "half.pdf": (pdf("Total")[:80], "broken"),
    "half.png": (picture(size=(300, 300))[:200], "broken"),
    "half.docx": (docx(paragraph("Hello"))[:200], "broken"),
    "words.jpg": (b"404 Not Found", "broken"),
    "huge.png": (png_claiming(50_000, 50_000), "too_large"),
    "nothing.txt": (b"", "empty"),
    "blank.docx": (docx(""), "empty"),
    "russian.csv": ("имя;город".encode("cp1251"), "unsupported"),
    "nul.txt": (b"Dear\0 Sir", "broken"),
    "old.doc": (_OLD_OFFICE, "unsupported"),
    "files.zip": (archive({"a.txt": "a"}), "unsupported"),
    "program": (random.Random(1).randbytes(4000), "unsupported"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(read, name):
    content, cause = UNREADABLE[name]
    with pytest.raises(Unreadable) as refusal:
        read(name, content)
    assert refusal.value.cause == cause


def test_a_refusal_from_the_child_names_the_file(read):
    with pytest.raises(Unreadable, match=r"^bill\.pdf is encrypted, and needs a password"):
        read("bill.pdf", pdf("Secret", locked=True), read_file)


def test_a_reader_that_hangs_is_stopped(tmp_path):
    os.mkfifo(endless := tmp_path / "endless")
    with pytest.raises(Unreadable, match=r"takes more than 0\.3 seconds"):
        read_file(endless, "slow.txt", seconds=0.3)


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="Only Linux limits a process's memory.")
def test_a_reader_that_needs_too_much_memory_is_stopped(tmp_path):
    with (sparse := tmp_path / "sparse").open("wb") as file:
        file.write(b"text")
        file.truncate(2 * 2**30)
    with pytest.raises(Unreadable, match="needs more than 1,024 MB of memory"):
        read_file(sparse, "large.txt")
