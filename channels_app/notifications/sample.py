"""What the Test button sends. It skips the outbox, so that the page can say how it went."""

from django.urls import reverse
from django.utils import timezone

from agentserve.catalog import catalog
from agentserve.integrations.slack.api import SlackError
from agentserve.masking.maskers import everything
from agentserve.sdk.channels.exceptions import GiveUp, RetryLater
from agentserve.web.errors import Refusal
from agentserve.web.pool import in_pool
from channels_app.notifications import mail, slack, webhook
from channels_app.notifications.models import Target
from sessions.ids import new_id

_WORDS = "This is a test. Requests for approval will be announced here."


async def send(target: Target, own_address: str) -> tuple[bool, str]:
    """Return whether it was sent, and what to say. A personal email goes to `own_address`."""
    try:
        return True, await _send(target, own_address)
    except (GiveUp, RetryLater, SlackError, Refusal) as error:
        return False, everything.mask(str(error))


async def _send(target: Target, own_address: str) -> str:
    if target.kind == Target.Kind.WEBHOOK:
        event = {"type": "test", "timestamp": timezone.now().isoformat(), "data": {}}
        await webhook.post(target, new_id("test"), event)
        return "The webhook took the test."
    if target.kind == Target.Kind.SLACK:
        bot = await in_pool(slack.bot_of, target)
        await bot.api.call("chat.postMessage", patient=False, channel=target.address, text=_WORDS)
        return f"Posted a test to {target.address}."
    if not (address := target.address or own_address):
        raise GiveUp("The test goes to you, and your account has no email address.")
    inbox = catalog.origin + reverse("admin:inbox")
    content = {"heading": _WORDS, "action": "Open the inbox", "url": inbox}
    await mail.send(address, new_id("test"), "Test of approval notifications", content)
    return f"The mail server accepted a test email for {address}."
