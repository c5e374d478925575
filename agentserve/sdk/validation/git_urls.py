"""Validates Git URLs and refs, so that neither can be taken for an option or a command."""

import re

_USER, _HOST = r"(?:\w[\w.%+~-]*@)?", r"(?:\w[\w.-]*|\[[0-9a-fA-F:.]+\])"
_URL = re.compile(
    rf"(?:https?|ssh)://{_USER}{_HOST}(?::\d+)?(?:/.*)?"
    r"|(?:file://)?/.*"
    rf"|{_USER}{_HOST}:(?![:-]|//)\S+"
)
_REF = re.compile(r"[^-+\s:*?^~\[\\][^\s:*?^~\[\\]*")
# What `git check-ref-format` refuses besides.
_ODD_REF = re.compile(r"\.\.|@\{|//|^[/.]|/\.|[/.]$|\.lock(?:/|$)")
_PASSWORD = re.compile(
    r"://[^/:\[]*:(?!\d*(?:/|$)).*@|^[^/@:]+:[^/@]*@.*:|://(?:gh[pousr]_|github_pat_|glpat-)[^/]*@"
)

SHORT_COMMIT = re.compile(r"[0-9a-fA-F]{7,39}")
COMMIT = re.compile(r"[0-9a-fA-F]{40}")
URL_FORMS = (
    "starts with https://, http://, ssh:// or file://, or user@host:path, or an absolute path"
)


def is_url(url: str) -> bool:
    return bool(_URL.fullmatch(url)) and url.isprintable()


def is_ref(ref: str) -> bool:
    return bool(_REF.fullmatch(ref)) and ref.isprintable() and not _ODD_REF.search(ref)


def has_password(url: str) -> bool:
    return bool(_PASSWORD.search(url))
