"""Slack's Web API methods, by their documented rules, over a workspace that is kept in memory."""

import json
import re
import time
from dataclasses import dataclass, field

BOT, BOT_ID, APP, TEAM = "UBOT0001", "B0000001", "A0000001", "T0000001"
ANN, BOB, CYD = "UANN0001", "UBOB0001", "UCYD0001"
GENERAL, ALERTS, FOREIGN, DIRECT = "CGENERAL", "CALERTS1", "CFOREIGN", "DANN0001"
NAMES = {ANN: "Ann", BOB: "Bob", CYD: "Cyd", BOT: "Desk"}

# The scope that a method needs, and the calls that it takes in a minute.
METHODS = {
    "agents.sessions.setStatus": ("chat:write", 100),
    "apps.connections.open": (None, 50),
    "assistant.threads.setSuggestedPrompts": ("assistant:write", 100),
    "auth.test": (None, 100),
    "bots.info": ("users:read", 50),
    "chat.appendStream": ("chat:write", 100),
    "chat.delete": ("chat:write", 50),
    "chat.postEphemeral": ("chat:write", 100),
    "chat.postMessage": ("chat:write", 60),
    "chat.startStream": ("chat:write", 20),
    "chat.stopStream": ("chat:write", 20),
    "chat.update": ("chat:write", 50),
    "conversations.history": ("channels:history", 50),
    "conversations.info": ("channels:read", 50),
    "conversations.replies": ("channels:history", 50),
    "files.completeUploadExternal": ("files:write", 100),
    "files.getUploadURLExternal": ("files:write", 100),
    "files.info": ("files:read", 100),
    "users.info": ("users:read", 100),
    "views.open": (None, 100),
}
PAGE = 15
NOTIFYING = re.compile(
    r"<!(?:channel|here|everyone|subteam)[^>]*>|<@\w+>|(?<![a-zA-Z0-9])@(?:channel|here)(?a:\b)"
)


class Refused(Exception):
    """The answer `{"ok": false, "error": ...}`."""


class Malformed(Refused):
    """A refusal that a correct client never earns."""


@dataclass
class Message:
    channel: str
    ts: str
    user: str
    text: str
    thread_ts: str | None = None
    blocks: list = field(default_factory=list)
    metadata: dict | None = None
    streaming: bool = False
    files: list = field(default_factory=list)

    @property
    def shown(self):
        """What a reader sees: the blocks if it has any."""
        return "\n".join(_texts(self.blocks)) if self.blocks else self.text

    @property
    def buttons(self):
        rows = [block["elements"] for block in self.blocks if block["type"] == "actions"]
        return {button["text"]["text"]: button for row in rows for button in row}

    def wire(self, metadata=False):
        fields = {"type": "message", "ts": self.ts, "user": self.user, "text": self.text}
        fields |= {"team": TEAM, "thread_ts": self.thread_ts, "blocks": self.blocks}
        fields |= {"files": self.files}
        fields |= {"bot_id": BOT_ID, "app_id": APP} if self.user == BOT else {}
        fields |= {"metadata": self.metadata} if metadata else {}
        return {name: value for name, value in fields.items() if value or name == "text"}


class WebApi:
    def __init__(self, announce):
        self.announce = announce
        self.messages, self.whispers, self.statuses, self.prompts = [], [], [], []
        self.notified, self.triggers, self.views = [], set(), {}
        self.files, self.contents, self.files_url = {}, {}, ""
        self._latest = 0

    def add(self, channel, user, text, thread_ts=None, **fields):
        self._latest = micros = max(time.time_ns() // 1000, self._latest + 1)
        ts = f"{micros // 10**6}.{micros % 10**6:06}"
        self.messages.append(Message(channel, ts, user, text, thread_ts, **fields))
        return self.messages[-1]

    def add_file(self, name, content, **fields):
        """Return the file as a message lists it."""
        id = f"F{len(self.files):08}"
        about = {"id": id, "name": name, "size": len(content or ""), "shares": {}}
        self.files[id] = about | {"url_private_download": self.files_url + id} | fields
        self.contents[id] = content
        return {"id": id, "name": name}

    def files_info(self, file):
        if file not in self.files:
            raise Refused("file_not_found")
        return {"file": self.files[file]}

    def files_getUploadURLExternal(self, filename, length):
        if not int(length):
            raise Refused("missing_argument")
        id = self.add_file(filename, None, size=int(length))["id"]
        return {"file_id": id, "upload_url": self.files_url + id}

    def files_completeUploadExternal(self, files, channel_id, thread_ts=None):
        [listed] = json.loads(files)
        about = self.files[listed["id"]]
        if about["shares"] or len(self.contents[about["id"]] or "") != about["size"]:
            raise Malformed("file_not_found")
        self._check(channel_id, "a file", (), 40_000)
        shared = {"id": about["id"], "name": about["name"]}
        message = self.add(channel_id, BOT, "", thread_ts, files=[shared])
        about["shares"] = {"public": {channel_id: [{"ts": message.ts, "thread_ts": thread_ts}]}}
        self._written(message, new=True)
        return {"files": [listed]}

    def auth_test(self):
        return {"team": "Acme", "team_id": TEAM, "user": "desk", "user_id": BOT, "bot_id": BOT_ID}

    def bots_info(self, bot):
        return {"bot": {"id": bot, "app_id": APP, "user_id": BOT}}

    def users_info(self, user):
        if user not in NAMES:
            raise Refused("user_not_found")
        return {"user": {"id": user, "name": user.lower(), "profile": {"real_name": NAMES[user]}}}

    def conversations_info(self, channel):
        if channel not in (GENERAL, ALERTS, FOREIGN):
            raise Refused("channel_not_found")
        name = channel[1:].lower()
        return {"channel": {"id": channel, "name": name, "is_member": channel != FOREIGN}}

    def conversations_replies(
        self, channel, ts, cursor="0", oldest="0", latest="9", limit=PAGE, include_all_metadata="0"
    ):
        thread = [m for m in self.messages if m.channel == channel and ts in (m.ts, m.thread_ts)]
        if not thread:
            raise Refused("thread_not_found")
        # The first message comes whatever the range.
        thread = [m for m in thread if oldest < m.ts < latest or m.ts == ts]
        start = int(cursor or 0)
        end = start + min(int(limit), PAGE)
        return {
            "messages": [m.wire(include_all_metadata == "1") for m in thread[start:end]],
            "has_more": end < len(thread),
            "response_metadata": {"next_cursor": str(end) if end < len(thread) else ""},
        }

    def conversations_history(self, channel, oldest, limit, include_all_metadata):
        newer = [m for m in self.messages if m.channel == channel and m.ts > oldest]
        top = [m.wire(include_all_metadata == "1") for m in reversed(newer) if not m.thread_ts]
        for each in top:
            if count := sum(m.thread_ts == each["ts"] for m in self.messages):
                each["reply_count"] = count
        return {"messages": top[: int(limit)], "has_more": False}

    def chat_postMessage(self, channel, text="", thread_ts=None, blocks=(), metadata=None, **_):
        self._check(channel, text, blocks, 40_000)
        message = self.add(channel, BOT, text, thread_ts, blocks=list(blocks), metadata=metadata)
        return self._written(message, new=True)

    def chat_postEphemeral(self, channel, user, text, thread_ts=None):
        self._check(channel, text, (), 40_000)
        self.whispers.append(Message(channel, "", user, text, thread_ts))
        return {"message_ts": f"{time.time():.6f}"}

    def chat_update(self, channel, ts, text="", blocks=(), metadata=None):
        message = self._own(channel, ts)
        if message.streaming:
            raise Malformed("streaming_state_conflict")
        self._check(channel, text, blocks, 4000)
        message.text, message.blocks = text, list(blocks)
        message.metadata = metadata or message.metadata
        return self._written(message)

    def chat_delete(self, channel, ts):
        self.messages.remove(self._own(channel, ts))
        return {"channel": channel, "ts": ts}

    def chat_startStream(
        self, channel, thread_ts, markdown_text="", recipient_user_id=None, recipient_team_id=None
    ):
        if channel[0] != "D" and not (recipient_user_id and recipient_team_id):
            raise Malformed("missing_recipient_user_id")
        self._check(channel, markdown_text, (), 12_000)
        message = self.add(channel, BOT, markdown_text, thread_ts, streaming=True)
        return self._written(message, new=True)

    def chat_appendStream(self, channel, ts, markdown_text):
        if not markdown_text:
            raise Malformed("no_text")
        return self._extend(channel, ts, markdown_text)

    def chat_stopStream(
        self, channel, ts, markdown_text="", metadata=None, session_status="active"
    ):
        answer = self._extend(channel, ts, markdown_text)
        message = self._own(channel, ts)
        message.streaming, message.metadata = False, metadata
        self.agents_sessions_setStatus(channel, session_status, message.thread_ts)
        return answer

    def agents_sessions_setStatus(self, channel_id, status, thread_ts):
        if status not in ("active", "processing", "suspended", "closed"):
            raise Malformed("invalid_arguments")
        self.statuses.append((thread_ts, status))
        return {}

    def assistant_threads_setSuggestedPrompts(self, channel_id, prompts, thread_ts=None):
        if not 0 < len(prompts) <= 4 or any(set(p) != {"title", "message"} for p in prompts):
            raise Malformed("invalid_arguments")
        self.prompts.append((channel_id, prompts))
        return {}

    def views_open(self, trigger_id, view):
        if trigger_id not in self.triggers:
            raise Malformed("invalid_trigger_id")
        self.triggers.remove(trigger_id)
        if not _valid_modal(view):
            raise Malformed("invalid_arguments")
        self.views[trigger_id] = view
        return {"view": view}

    def _extend(self, channel, ts, text):
        message = self._own(channel, ts)
        if not message.streaming:
            raise Refused("message_not_in_streaming_state")
        if len(message.text + text) > 12_000:
            raise Malformed("msg_too_long")
        message.text += text
        return self._written(message)

    def _own(self, channel, ts):
        for message in self.messages:
            if (message.channel, message.ts) == (channel, ts):
                if message.user != BOT:
                    raise Malformed("cant_update_message")
                return message
        raise Refused("message_not_found")

    def _written(self, message, new=False):
        self.notified += NOTIFYING.findall(f"{message.text}\n{_parsed(message.blocks)}")
        self.announce(message, new)
        return {"channel": message.channel, "ts": message.ts}

    def _check(self, channel, text, blocks, limit):
        if channel == FOREIGN:
            raise Refused("not_in_channel")
        if channel not in (GENERAL, ALERTS, DIRECT):
            raise Refused("channel_not_found")
        if not (text.strip() or blocks):
            raise Malformed("no_text")
        if len(text) > limit:
            raise Malformed("msg_too_long")
        if not _valid(blocks):
            raise Malformed("invalid_blocks")


def _valid(blocks):
    def of(kind):
        return [block for block in blocks if block["type"] == kind]

    rows = [block["elements"] for block in of("actions")]
    texts = [b["text"] for b in of("section")] + [e for b in of("context") for e in b["elements"]]
    return (
        len(blocks) <= 50
        and sum(len(block["text"]) for block in of("markdown")) <= 12_000
        and all(0 < len(text["text"]) <= 3000 for text in texts)
        and all(
            0 < len(row) <= 25 and len({b["action_id"] for b in row}) == len(row) for row in rows
        )
        and all(
            0 < len(b["text"]["text"]) <= 75 and len(b["value"]) <= 2000 for r in rows for b in r
        )
    )


def _valid_modal(view):
    inputs = [block for block in view["blocks"] if block["type"] == "input"]
    controls = [block["element"] for block in inputs]
    return (
        view["type"] == "modal"
        and all(0 < len(view[part]["text"]) <= 24 for part in ("title", "submit"))
        and len(view["private_metadata"]) <= 3000
        and len(view["blocks"]) <= 100
        and _valid([block for block in view["blocks"] if block not in inputs])
        and len({block["block_id"] for block in inputs}) == len(inputs)
        and all(0 < len(block["label"]["text"]) <= 2000 for block in inputs)
        and all(len(each.get("initial_value", "")) <= 3000 for each in controls)
        and all(len(each.get("options", [])) <= 100 for each in controls)
        and all(
            0 < len(option["text"]["text"]) <= 75 and len(option["value"]) <= 150
            for each in controls
            for option in each.get("options", [])
        )
    )


def _texts(value):
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str):
            yield item
        elif item["type"] != "actions":
            yield from _texts(item.get("text") or item.get("elements", []))


def _parsed(blocks):
    """The text in which Slack looks for mentions. Rich and plain text are taken as they are."""
    literal = [
        b for b in blocks if b["type"] == "rich_text" or "'plain_text'" in str(b.get("text"))
    ]
    return "\n".join(_texts([block for block in blocks if block not in literal]))
