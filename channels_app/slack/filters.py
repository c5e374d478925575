"""Decides which of Slack's envelopes are for the agent. The others are never stored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from agentserve.integrations.slack.content import files_of, is_from_bot, own_words, text_of
from agentserve.sdk.slack.options import SlackOptions
from channels_app.deliveries.inbox import Incoming
from channels_app.slack.cards import PRINCIPAL
from channels_app.slack.threads import thread_key

_WRITTEN = (None, "bot_message", "file_share", "me_message", "thread_broadcast")


@dataclass(frozen=True)
class EnvelopeFilter:
    settings: SlackOptions
    own_id: str
    own_bot_id: str

    def event(self, payload: Mapping[str, Any]) -> Incoming | None:
        """A `reply` is for the agent only if its thread is, which the caller has to find out."""
        event = payload.get("event") or {}
        kind, subtype = event.get("type"), event.get("subtype")
        if kind == "agent_session_stopped":
            where = {"channel": event["channel"], "thread": event["thread_ts"]}
            return _by(event["user"], "stop", where, payload["event_id"], "Stop")
        if kind not in ("app_mention", "message"):
            return None
        if subtype not in ("message_changed", "message_deleted"):
            return self._message(payload, event)
        before = self._message(payload, event.get("previous_message") or {})
        # A deleted message that has replies leaves a tombstone.
        if subtype == "message_deleted" or event["message"].get("subtype") == "tombstone":
            if not (before and before.debounce):
                return None
            return replace(before, name="deleted", payload={}, summary="")
        after = self._message(payload, event["message"], edited=True)
        if not (after and after.debounce) or (before and before.payload == after.payload):
            return None
        return replace(after, id=f"{after.id}:{event['ts']}", amends=True)

    def press(self, payload: Mapping[str, Any]) -> Incoming | None:
        [action, *_] = payload.get("actions") or [{}]
        message = payload.get("message")
        if not (message and action.get("action_id", "").startswith("agentserve_")):
            return None
        # A notification's card is in the channel itself, even once it has replies.
        thread = "" if message.get("thread_ts") in (None, message["ts"]) else message["thread_ts"]
        user, channel = payload["user"]["id"], payload["channel"]["id"]
        what = {"action": action["action_id"], "callId": action["value"]}
        label = action.get("text", {}).get("text", "")
        where = {"channel": channel, "thread": thread}
        return _by(user, "button", where | what, f"{user}:{action['action_ts']}", label)

    def _message(
        self, payload: Mapping[str, Any], message: Mapping[str, Any], *, edited: bool = False
    ) -> Incoming | None:
        """A mention comes as two events with different ids, and both give the same here."""
        channel, ts = payload["event"]["channel"], message.get("ts")
        own = message.get("user") == self.own_id or message.get("bot_id") == self.own_bot_id
        if own or not ts or message.get("subtype") not in _WRITTEN:
            return None
        thread = message.get("thread_ts") or ts
        watched = channel in self.settings.watch and thread == ts
        name = self._reason(channel, message, watched, in_thread=thread != ts)
        if name is None:
            return None
        text = text_of(message, self.own_id)
        fields = {"channel": channel, "thread": thread, "ts": ts, "text": text}
        if files := files_of(message):
            fields["files"] = files
        if is_from_bot(message):
            user = message.get("bot_id", "")
            fields["bot"] = message.get("username") or message.get("bot_profile", {}).get("name")
        else:
            user = message["user"]
            fields["team"] = message.get("user_team") or message.get("team") or payload["team_id"]
        unique = f"{payload['api_app_id']}:{payload['team_id']}:{channel}:{ts}"
        incoming = _by(user, name, fields, unique, text)
        if name == "watched" or (watched and edited):
            return replace(incoming, delay=self.settings.debounce, debounce=unique)
        return incoming

    def _reason(
        self, channel: str, message: Mapping[str, Any], watched: bool, *, in_thread: bool
    ) -> str | None:
        settings, text = self.settings, own_words(message)
        if is_from_bot(message):
            return "watched" if watched and settings.watch_bots else None
        if channel.startswith("D"):
            return "direct" if settings.direct_messages else None
        if f"<@{self.own_id}>" in text or f"<@{self.own_id}|" in text:
            return "mention" if settings.mentions else "watched" if watched else None
        if in_thread:
            # One that begins with another person's name is meant for them.
            return "reply" if settings.thread_replies and not text.startswith("<@") else None
        return "watched" if watched else None


def _by(user: str, name: str, fields: dict[str, Any], unique: str, summary: str) -> Incoming:
    return Incoming(
        name,
        fields | {"user": user},
        id=unique,
        principal=f"{PRINCIPAL}{user}",
        summary=summary,
        lane=thread_key(fields["channel"], fields["thread"]),
    )
