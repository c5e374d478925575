"""Sends one email through Django's mail settings, and tells temporary errors from lasting ones."""

import asyncio
import smtplib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.utils import parseaddr
from typing import Any

from django.conf import settings
from django.core.mail import EmailMultiAlternatives, get_connection
from django.template.loader import render_to_string

from agentserve.sdk.channels.exceptions import GiveUp, RetryLater

NOT_SET_UP = "This server cannot send mail. Set AGENTSERVE_EMAIL_URL and AGENTSERVE_EMAIL_FROM."

# A mail server that hangs must not hold the threads that answer requests.
_threads = ThreadPoolExecutor(4, thread_name_prefix="mail")


async def send(address: str, message_id: str, subject: str, content: dict[str, Any]) -> None:
    """`content` fills the templates in `templates/mail/`."""
    if not settings.EMAIL_HOST:
        raise GiveUp(NOT_SET_UP)
    loop = asyncio.get_running_loop()
    await loop.run_in_executor(_threads, _send, address, message_id, subject, content)


def _send(address: str, message_id: str, subject: str, content: dict[str, Any]) -> None:
    domain = parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2].encode("idna").decode()
    # Each attempt has the same id, by which a mail system can drop a repeat.
    headers = {"Message-ID": f"<{message_id}@{domain}>", "Auto-Submitted": "auto-generated"}
    text, page = (render_to_string(f"mail/notice.{kind}", content) for kind in ("txt", "html"))
    message = EmailMultiAlternatives(" ".join(subject.split()), text, to=[address], headers=headers)
    message.attach_alternative(page, "text/html")
    connection = get_connection()
    try:
        connection.open()
        connection.send_messages([message])
    except smtplib.SMTPRecipientsRefused as error:
        raise _refusal(*next(iter(error.recipients.values()))) from None
    except smtplib.SMTPResponseException as error:
        raise _refusal(error.smtp_code, error.smtp_error) from None
    except smtplib.SMTPNotSupportedError as error:
        raise GiveUp(f"{error} Check the scheme of AGENTSERVE_EMAIL_URL.") from None
    except OSError as error:
        raise RetryLater(f"The mail server could not be reached: {error}") from None
    finally:
        # Once the message is taken, an error in saying goodbye must not have it sent again.
        with suppress(OSError):
            connection.close()


def _refusal(code: int, words: bytes | str) -> Exception:
    said = words.decode(errors="replace") if isinstance(words, bytes) else words
    kind = GiveUp if code >= 500 else RetryLater
    return kind(f"The mail server answered {code}: {said}")
