"""Which principals are one and the same person, for the rules of approvals."""

from agentserve.access.models import SlackAccount, Token
from agentserve.access.staff import principal_of


def person_of(principal: str) -> str:
    """Return the principal of the staff account behind this one, or else itself.

    Otherwise someone could approve their own call, or approve twice, from Slack or with a token.
    """
    if principal.startswith("token:") and (number := principal.rpartition("#")[2]).isdecimal():
        token = Token.objects.filter(pk=number).only("name", "person").first()
        return (token.person or token.principal) if token else principal
    if principal.startswith("slack:"):
        links = SlackAccount.objects.filter(member_id=principal.removeprefix("slack:"))
        if link := links.select_related("user").first():
            return principal_of(link.user)
    return principal


def without_token_name(principal: str) -> str:
    """`person_of` needs only a token's number."""
    return f"token:#{principal.rpartition('#')[2]}" if principal.startswith("token:") else principal
