from shop.models import Order

from agentserve import tool


@tool
async def place_async(item: str) -> list[str]:
    """Order an item, and list the orders."""
    await Order.objects.acreate(item=item)
    return [order.item async for order in Order.objects.order_by("id")]
