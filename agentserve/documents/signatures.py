"""Tells images and PDFs by their first bytes, whatever their names say."""

import re

START_BYTES = 1024

_IMAGE = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II[*+]\0|MM\0[*+]|BM....\0\0\0\0"
    rb"|....ftyp(?:hei[cxms]|hev[cx]|mif1|msf1|avi[fs])",
    re.DOTALL,
)
# Some programs write a few lines before the header, and viewers allow that.
_PDF = re.compile(rb"(?:\A(?:\xef\xbb\xbf)?\s*%PDF-|%PDF-\d\.\d\s+%[\x80-\xff])")


def is_image(start: bytes) -> bool:
    return _IMAGE.match(start) is not None


def is_pdf(start: bytes) -> bool:
    # An archive may hold a PDF as it is.
    return not start.startswith(b"PK\3\4") and _PDF.search(start) is not None
