from shop.models import Order

from agentserve import Context, tool


@tool
def place(ctx: Context, item: str) -> int:
    """Order an item."""
    ctx.log.info("Ordering %s", item)
    return Order.objects.create(item=item).id
