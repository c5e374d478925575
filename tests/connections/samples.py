"""Tools, rules and results that a connection must cope with."""

from agentserve.harness.mcp_client.schemas import safe_name
from tests.connections.legacy_mcp_server import listed

KEY = "desk-key-0123456789"
CRM = [
    listed("refund"),
    listed("purge", destructiveHint=True),
    listed("note", destructiveHint=False),
    listed("mail.send"),
    # The protocol gives the hint no meaning on a read, and some SDKs set it on every tool.
    listed("find", True, destructiveHint=True),
]
RULES = {
    "plain": {},
    "own": {"needs_approval": ["refund"]},
    "shown": {"needs_approval": ["shown__refund"]},
    "pattern": {"needs_approval": ["pattern__ref*"]},
    "hashed": {"needs_approval": [safe_name("hashed", "mail.send", ())]},
    "typo": {"needs_approval": ["refnd"]},
    "never": {"needs_approval": False},
    "harmless": {"effects": {"harmless__purge": "read"}},
    "doubted": {"needs_approval": "writes", "effects": {"fnd": "write"}},
    "few": {"tools": ["f*", "few__note", "refund"], "effects": {"f*": "read", "few__n*": "read"}},
    "searched": {"advertise_tools": False},
    "through": {"advertise_tools": False, "needs_approval": ["through__call_tool"]},
}
POSITIVE = {"type": "number", "minimum": 0, "exclusiveMinimum": True}
ODD = [
    listed("either", schema={"anyOf": [{"required": ["id"]}, {"required": ["name"]}]}),
    listed("positive", schema={"type": "object", "properties": {"amount": POSITIVE}}),
    {"name": "bare"},
    {"description": "It has no name."},
    listed("nulls", schema={"type": "object", "properties": None, "required": None}),
    listed("listy", schema={"type": "array"}),
    listed("hints", destructiveHint=True, title=5) | {"outputSchema": {"type": "array"}},
    *(listed(name, True) for name in ("text", "media", "archive", "mixed")),
    listed("text", True),
    listed("beyond"),
]
LETTER = {"type": "text", "text": "Dear Ada"}
IMAGE = {"type": "image", "data": "aGk=", "mimeType": "image/png"}
# Older releases of the filesystem server give this type, which the protocol does not have.
ARCHIVE = {"type": "blob", "data": "aGk=", "mimeType": "application/zip"}
FILE_RESULTS = {
    "text": {"content": [LETTER], "structuredContent": {"content": "Dear Ada"}},
    "media": {"content": [IMAGE], "structuredContent": {"content": [IMAGE]}},
    "archive": {"content": [ARCHIVE], "structuredContent": {"content": [ARCHIVE]}},
    "mixed": {"content": [LETTER, {"type": "video"}]},
}
