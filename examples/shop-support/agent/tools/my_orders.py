from typing import Any

from shop.models import Order, dollars

from agentserve import Context, tool

from ..lib.orders import own_order, own_orders


@tool(effect="read")
def my_orders(ctx: Context, number: int | None = None) -> list[dict[str, Any]]:
    """Get the customer's last 20 orders, or the one with this number."""
    if number is not None:
        return [_described(own_order(ctx, number))]
    return [_described(order) for order in own_orders(ctx).prefetch_related("items")[:20]]


def _described(order: Order) -> dict[str, Any]:
    facts = {
        "number": order.pk,
        "placed": order.placed,
        "status": order.status,
        "tracking": order.tracking,
        "items": [f"{item.name}, {item.price}" for item in order.items.all()],
        "refunded": order.refunded_cents and dollars(order.refunded_cents),
    }
    return {name: value for name, value in facts.items() if value}
