"""For pages that ask again and again, and are sent nothing until something has changed."""

import hashlib

from django.http import HttpResponse


def fingerprint(shown: object) -> str:
    """A short name for what a page shows, which it sends back when it asks again."""
    return hashlib.sha256(repr(shown).encode()).hexdigest()[:16]


def unchanged() -> HttpResponse:
    """A page is left alone on this answer, so focus and selected text stay."""
    return HttpResponse(status=204)
