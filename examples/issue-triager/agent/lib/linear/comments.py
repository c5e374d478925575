"""Posts a comment once, and knows it when its webhook comes back.

Linear lets the client choose a comment's id, and both rest on that. The author would not do as a
sign: an API key belongs to a person, who writes comments too.
"""

import hashlib
import re
from uuid import UUID

from agentserve import Context

from .api import Refused, graphql

OWN_PREFIX = "a9e27000"
CREATE = "mutation($input: CommentCreateInput!) { commentCreate(input: $input) { success } }"
# Linear turns a profile's address into a mention, which notifies that person.
PROFILE = re.compile(r"(?:https?://)?linear\.app/[^/\s]+/profiles/", re.IGNORECASE)


def is_own(comment_id: str | None) -> bool:
    return comment_id is not None and comment_id.startswith(OWN_PREFIX)


async def post(ctx: Context, text: str, *, issue: str, thread: str | None, key: str) -> None:
    """Equal keys give equal ids, so a second attempt cannot make a second comment."""
    digits = OWN_PREFIX + hashlib.sha256(key.encode()).hexdigest()
    comment = {
        "id": str(UUID(digits[:32], version=4)),
        "issueId": issue,
        "parentId": thread,
        "body": PROFILE.sub(" ", text),
    }
    try:
        await graphql(ctx, CREATE, input=comment)
    except Refused as refusal:
        if "conflict on insert" not in str(refusal):
            raise
