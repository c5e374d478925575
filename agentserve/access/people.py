"""Which principals are one and the same person, for the rules of approvals."""

from agentserve.access.models import Token


def person_of(principal: str) -> str:
    """Return the principal of the staff account behind this one, or else itself.

    Otherwise someone could approve their own call, or approve twice, with a token that they made.
    """
    if principal.startswith("token:") and (number := principal.rpartition("#")[2]).isdecimal():
        made_by = Token.objects.filter(pk=number).values_list("person", flat=True)
        return made_by.first() or principal
    return principal
