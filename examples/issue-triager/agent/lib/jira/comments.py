"""Posts a comment once, and knows it when its webhook comes back.

Both rest on its last line, since Jira takes no idempotency key. The author would not do as a sign:
an API token belongs to a person, who writes comments too.
"""

import hashlib
import re

from agentserve import Context

from .api import request
from .documents import document_of, text_of

# Letters, digits and spaces come back unchanged in wiki markup.
FOOTER = "Automatic triage {}"
# Jira takes 32,767 characters.
MAX_CHARS = 10_000


def is_own(text: str) -> bool:
    return bool(re.fullmatch(FOOTER.format("[0-9a-f]{12}"), _last_line(text)))


async def post(ctx: Context, text: str, *, issue: str, key: str) -> None:
    footer = FOOTER.format(hashlib.sha256(key.encode()).hexdigest()[:12])
    path, seen = f"issue/{issue}/comment", 0
    while page := (await request(ctx, "GET", path, params={"startAt": seen}))["comments"]:
        if any(_last_line(text_of(comment["body"])) == footer for comment in page):
            return
        seen += len(page)
    if len(text) > MAX_CHARS:
        text = f"{text[:MAX_CHARS]}\n[The rest is left out]"
    await request(ctx, "POST", path, json={"body": document_of(f"{text}\n\n{footer}")})


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
