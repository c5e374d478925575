from shop.models import Order

from agentserve import tool


@tool(effect="read")
def count(item: str) -> int:
    """Count an item's orders."""
    return Order.objects.filter(item=item).count()
