from typing import Annotated, Any

from django.db import transaction
from pydantic import Field
from shop.models import Order, Refund, dollars

from agentserve import Approval, Context, ToolError, tool

from ..lib.orders import own_order


def _checked(ctx: Context, number: int, cents: int) -> tuple[Order, str]:
    """The order, and the id of the latest photo. Raises ToolError if no refund is possible."""
    order = own_order(ctx, number)
    if cents > order.refundable_cents:
        raise ToolError(f"At most {dollars(order.refundable_cents)} of {order} can be refunded.")
    photos = [file.id for file in ctx.sync.files.list() if file.media_type.startswith("image/")]
    if not photos:
        raise ToolError("Ask the customer to attach a photo of the damage first.")
    return order, photos[-1]


def _is_possible(ctx: Context, input: dict[str, Any]) -> bool:
    """Finance is spared the others. Those run at once, and only tell the model what is wrong."""
    try:
        _checked(ctx, input["order"], input["cents"])
    except ToolError:
        return False
    return True


def _summary(ctx: Context, input: dict[str, Any]) -> str:
    order = own_order(ctx, input["order"])
    items = ", ".join(f"{item.name} ({item.price})" for item in order.items.all())
    return (
        f"Refund {dollars(input['cents'])} of {order}, which is {order.status}: {items}. "
        f"{order.paid} was paid, and {dollars(order.refunded_cents)} has been refunded."
    )


@tool(
    needs_approval=Approval(
        when=_is_possible, groups=["finance"], editable=["cents"], describe=_summary, wait=False
    ),
    idempotent=True,
    dry_run_safe=True,
)
def refund(
    ctx: Context,
    order: int,
    cents: Annotated[int, Field(gt=0)],
    reason: Annotated[str, Field(max_length=200)],
) -> str:
    """Refund a damaged item, once finance has approved."""
    done = f"Refunded {dollars(cents)} of Order {order}."
    # After a crash the call runs again, with the same id.
    if Refund.objects.filter(key=ctx.call_id).exists():
        return done
    found, photo_id = _checked(ctx, order, cents)
    # A refund may have become possible since `_is_possible` said no.
    if ctx.approval is None:
        raise ToolError("Finance has not approved this refund. Ask for it again.")
    photo = ctx.sync.files.get(photo_id)
    details = {"photo": photo.data, "photo_name": photo.name, "approved_by": ctx.approval.by}
    with transaction.atomic():
        if not found.refund(cents, key=ctx.call_id, reason=reason, **details):
            raise ToolError(f"{found} has just had another refund, and too little is left.")
        if ctx.session.dry_run:
            transaction.set_rollback(True)
            return f"Dry run: {dollars(cents)} of {found} would have been refunded."
        # Tell your payment provider here, with `ctx.call_id` as its idempotency key.
    return done
