"""Which principals are one and the same person, for the rules of approvals."""

from agentserve.access.models import SlackAccount, Token
from agentserve.access.staff import principal_of


def person_of(principal: str) -> str:
    """Return the principal of the staff account behind this one, or else itself.

    Otherwise someone could approve their own call, or approve twice, from Slack or with a token.
    """
    if principal.startswith("token:") and (number := principal.rpartition("#")[2]).isdecimal():
        made_by = Token.objects.filter(pk=number).values_list("person", flat=True)
        return made_by.first() or principal
    if principal.startswith("slack:"):
        links = SlackAccount.objects.filter(member_id=principal.removeprefix("slack:"))
        if link := links.select_related("user").first():
            return principal_of(link.user)
    return principal
