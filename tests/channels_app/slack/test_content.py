"""What the model reads of a message's blocks and attachments, in the shapes that Slack sends."""

import pytest

from agentserve.integrations.slack.content import text_of


def mrkdwn(text):
    return {"type": "mrkdwn", "text": text}


def words(text, **style):
    return {"type": "text", "text": text} | ({"style": style} if style else {})


def part(kind, *elements, **fields):
    return {"type": f"rich_text_{kind}", "elements": list(elements), **fields}


def rich(*parts):
    return {"type": "rich_text", "elements": list(parts)}


HEADER = {"type": "header", "text": {"type": "plain_text", "text": "Disk <90%> full"}}
ALERT = [
    HEADER,
    {"type": "divider"},
    {"type": "section", "text": mrkdwn("On <https://m.test|db-1>"), "fields": [mrkdwn("*P1*")]},
    {"type": "context", "elements": [mrkdwn("Since 9"), {"type": "image", "alt_text": "Graph"}]},
    {"type": "actions", "elements": [{"type": "button", "text": mrkdwn("Silence")}]},
]
TYPED = rich(
    part("section", words("a < b "), {"type": "user", "user_id": "U2"}, words("!\n", bold=True)),
    part("list", part("section", words("one")), part("section", words("two")), style="ordered"),
    part("preformatted", words("ls")),
    part("quote", {"type": "link", "url": "https://a.test", "text": "here"}),
)
ROWS = [[{"type": "raw_text", "text": "Order"}, rich(part("section", words("A1")))]]
SHARED = {"is_share": True, "message_blocks": [{"message": {"blocks": [HEADER]}}]}
BY_BOT = {"bot_id": "B2"}


@pytest.mark.parametrize(
    ("message", "read"),
    [
        (
            BY_BOT | {"text": "Alert", "blocks": ALERT},
            "Alert\nDisk <90%> full\nOn [db-1](https://m.test)\n*P1*\nSince 9 [An image: Graph]",
        ),
        (BY_BOT | {"text": "Disk 90% full", "blocks": [HEADER]}, "Disk <90%> full"),
        (BY_BOT | {"attachments": [{"fallback": "Alert", "blocks": [HEADER]}]}, "Disk <90%> full"),
        (
            {"text": None, "blocks": [TYPED]},
            "a < b @U2!\n1. one\n2. two\n```\nls\n```\n> [here](https://a.test)",
        ),
        (
            {"text": "_As typed_", "blocks": [rich(part("section", words("As typed")))]},
            "_As typed_",
        ),
        (
            {"text": "See", "attachments": [{"blocks": [{"type": "table", "rows": ROWS}]}]},
            "See\nOrder | A1",
        ),
        ({"text": "", "attachments": [SHARED]}, "[Forwarded message]\n> Disk <90%> full"),
        (
            {"attachments": [{"is_share": True, "attachments": [{"title": "Disk full"}]}]},
            "[Forwarded message]\n> Disk full",
        ),
        ({"text": "Hi", "blocks": [None, {"type": "new"}, {"type": "section", "text": 5}]}, "Hi"),
    ],
)
def test_all_that_a_message_shows_is_read_once(message, read):
    assert text_of({"user": "U1"} | message, "U0") == read
