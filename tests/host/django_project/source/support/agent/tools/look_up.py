from typing import Annotated

from pydantic import AfterValidator
from shop.models import Order

from agentserve import tool


def exists(number: int) -> int:
    if not Order.objects.filter(id=number).exists():
        raise ValueError("there is no such order")
    return number


@tool(effect="read")
def look_up(number: Annotated[int, AfterValidator(exists)]) -> str:
    """Name an order's item."""
    return Order.objects.get(id=number).item
