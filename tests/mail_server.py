"""An SMTP server on loopback, which keeps what it is sent."""

import asyncio
import threading
from contextlib import contextmanager
from email import message_from_bytes, policy

from aiosmtpd.smtp import SMTP

from tests.servers import eventually

SENDER = "approvals@shop.example"


class Mailbox:
    """`env` sends a server's mail here. Each of `messages` is an `email.message.EmailMessage`."""

    def __init__(self):
        self.messages, self.env = [], {}
        self.refusals = {}
        """The SMTP answers that an address gets, in order, before its mail is taken."""

    def to(self, address):
        return [message for message in self.messages if message["X-RcptTo"] == address]

    def wait_for(self, address, count=1):
        """Return the `count`th message to an address."""
        return eventually(lambda: self.to(address)[count - 1 :])[0]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.refusals.get(address):
            return self.refusals[address].pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        for address in envelope.rcpt_tos:
            message = message_from_bytes(envelope.content, policy=policy.default)
            message["X-RcptTo"] = address
            self.messages.append(message)
        return "250 OK"


def link_in(message):
    """The address of the card, which has a line of its own at the end of the text."""
    lines = message.get_body("plain").get_content().splitlines()
    return [line for line in lines if line.startswith("http")][-1]


@contextmanager
def mail_server():
    mailbox, loop = Mailbox(), asyncio.new_event_loop()
    listening = loop.create_server(
        lambda: SMTP(mailbox, hostname="localhost", loop=loop), "127.0.0.1", 0
    )
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    server = asyncio.run_coroutine_threadsafe(listening, loop).result(30)
    port = server.sockets[0].getsockname()[1]
    mailbox.env = {
        "AGENTSERVE_EMAIL_URL": f"smtp://127.0.0.1:{port}",
        "AGENTSERVE_EMAIL_FROM": SENDER,
    }
    try:
        yield mailbox
    finally:
        loop.call_soon_threadsafe(server.close)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
