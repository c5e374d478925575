"""The tools' one way to orders. Whose they are comes from the sign-in, and never from the model."""

from django.db.models import QuerySet
from shop.models import Order

from agentserve import Context, ToolError


def own_orders(ctx: Context) -> QuerySet[Order]:
    # A customer's id is the one that `chat_token` gave. Staff and visitors have a prefix.
    if ctx.user is None or not ctx.user.id.isdecimal():
        raise ToolError("Only a customer who is signed in to the shop has orders.")
    own: QuerySet[Order] = Order.objects.filter(customer__id=ctx.user.id, customer__is_active=True)
    return own


def own_order(ctx: Context, number: int) -> Order:
    """Someone else's order gets the same answer as one that does not exist."""
    if (order := own_orders(ctx).filter(pk=number).first()) is None:
        raise ToolError(f"This customer has no order {number}.")
    return order
