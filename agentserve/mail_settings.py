"""Reads `AGENTSERVE_EMAIL_URL` and `AGENTSERVE_EMAIL_FROM` for Django's mail settings."""

from dataclasses import dataclass, field
from email.utils import parseaddr
from urllib.parse import unquote, urlsplit

from agentserve.config import Config, StartError

_PORTS = {"smtp": 587, "smtps": 465, "smtp+plain": 25}
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_BAD_URL = (
    "AGENTSERVE_EMAIL_URL must look like smtp://USER:PASSWORD@HOST:587, with the scheme smtp, "
    "smtps or smtp+plain. Percent-encode the user and the password."
)


@dataclass(frozen=True)
class MailSettings:
    host: str = ""
    port: int = 0
    user: str = ""
    password: str = field(default="", repr=False)
    starttls: bool = False
    tls: bool = False
    sender: str = ""


def read(config: Config) -> MailSettings:
    if not config.email_url:
        return MailSettings()
    try:
        url = urlsplit(config.email_url.get_secret_value().strip())
        port = url.port or _PORTS[url.scheme]
    except (ValueError, KeyError):
        raise StartError(_BAD_URL) from None
    extra = url.path.strip("/") or url.query or url.fragment
    if url.scheme not in _PORTS or not url.hostname or extra:
        raise StartError(_BAD_URL)
    sender = (config.email_from or "").strip()
    if "@" not in parseaddr(sender)[1] or not sender.isprintable():
        raise StartError("Set AGENTSERVE_EMAIL_FROM to the address that mail is sent from.")
    return MailSettings(
        host=url.hostname,
        port=port,
        user=unquote(url.username or ""),
        password=unquote(url.password or ""),
        starttls=url.scheme == "smtp" and url.hostname not in _THIS_MACHINE,
        tls=url.scheme == "smtps",
        sender=sender,
    )
