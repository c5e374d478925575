"""Sends one stored notification. Who may hear of the request is checked again as it is sent."""

from functools import partial
from typing import Any

from django.utils import timezone

from agentserve.sdk.channels.context import ChannelContext
from agentserve.sdk.channels.exceptions import Skip
from agentserve.web.pool import in_pool
from channels_app.deliveries.attempt import attempt_of
from channels_app.deliveries.driver import Driver
from channels_app.models import Delivery
from channels_app.notifications import content, mail, outbox, recipients, slack, webhook
from channels_app.notifications.models import Target
from sessions.log.writer import writer
from sessions.models import Approval


class NotificationDriver(Driver):
    async def handle(self, ctx: ChannelContext) -> None:
        row, payload = attempt_of(ctx).row, ctx.delivery.payload
        target, approval = await in_pool(_read, payload)
        stage = payload["stage"]
        # A program is told of every step, but a person only of what they can still act on.
        still_wanted = stage != "reminder" and target.kind != Target.Kind.EMAIL
        if not (still_wanted or approval.is_pending(timezone.now())):
            raise Skip("The request was settled first.")
        if target.kind == Target.Kind.SLACK:
            await slack.post(target, approval, stage)
        elif target.kind == Target.Kind.WEBHOOK:
            at = timezone.now() if stage == "reminder" else row.created_at
            event = await in_pool(content.as_event, approval, stage, at)
            await webhook.post(target, row.uid, event)
        elif address := await _address(row, payload, target, approval):
            await mail.send(address, row.uid, *await in_pool(content.as_mail, approval, stage))


def _read(payload: dict[str, Any]) -> tuple[Target, Approval]:
    approval = Approval.objects.filter(pk=payload["approval"]).select_related("session").first()
    target = Target.objects.filter(pk=payload["target"]).select_related("group").first()
    if approval is None:
        raise Skip("The request has been erased.")
    if not (target and target.covers(approval.session.agent, approval.groups)):
        raise Skip("The notification has been removed, turned off or changed.")
    return target, approval


async def _address(
    row: Delivery, payload: dict[str, Any], target: Target, approval: Approval
) -> str | None:
    """Return where this delivery's mail goes, or else store a delivery for each person."""
    if "user" in payload:
        for user in await in_pool(recipients.awaited, target, approval, payload["user"]):
            return user.email
        raise Skip("This person no longer needs to decide the request.")
    if not target.is_personal:
        return target.address
    people = {u.pk: u.username for u in await in_pool(recipients.awaited, target, approval)}
    if not people:
        raise Skip("Nobody who may decide it has an email address.")
    await writer.arun(partial(outbox.store_for_people, row, payload, people), approval.session_id)
    return None
