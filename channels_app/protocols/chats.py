"""Decides where a client's message goes: on in its session, into a fork, or to an earlier turn."""

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from operator import itemgetter
from typing import Literal

from agentserve.access.callers import Caller
from agentserve.config import get_config
from agentserve.loader import Project
from agentserve.web.errors import Refusal
from channels_app.protocols import past_turns
from channels_app.protocols.attempts import Attempt, AttemptKey, read_attempts
from channels_app.protocols.client_messages import ClientMessage, as_context
from channels_app.protocols.turn_stream import was_left_unanswered
from sessions.actions.fork import fork
from sessions.actions.send import Address, FollowUp, Sent, send
from sessions.message import Message, MessageOptions
from sessions.ownership import find_session

Resent = Literal["retry", "regenerate", "unknown"]
"""What it means if the same history has been sent before.

A retry gets the earlier turn, and `regenerate` a new one in a fork. Where the client does not say,
the earlier turn is given if it is still open or may have written, so that no write is repeated.
"""

# With no chat id, the same words after this long are a new request.
_RETRY_SECONDS = 30 * 60
_MESSAGES_SEARCHED = 50


@dataclass(frozen=True)
class Chat:
    """One caller's conversation in one protocol. Its methods block, so call them in a view."""

    caller: Caller
    project: Project
    protocol: str
    id: str = ""
    """The client's own name for it, which means nothing for another caller."""
    user: str = ""
    """Keeps apart the people behind one token. It gives no rights."""
    options: MessageOptions = field(default_factory=MessageOptions)

    @property
    def is_known(self) -> bool:
        """If not, two people may have typed the same words, and each request stands alone."""
        return bool(self.id or self.user or self.caller.is_end_user)

    def latest(self) -> Sent | None:
        """Return the last message that was sent under this chat id."""
        attempt = self._latest()
        return attempt.sent if attempt else None

    def send(self, messages: Sequence[ClientMessage], resent: Resent = "unknown") -> Sent:
        """Send the last message of a whole history."""
        prompt, said = _split(messages)
        digests = self._digests(said)
        asked = [place for place, each in enumerate(said[:-1]) if each.role == "user"]
        asked = asked[-_MESSAGES_SEARCHED:] if self.is_known else []
        known = read_attempts(digests[place] for place in asked)
        for place in reversed(asked):
            end = next(n for n in range(place + 1, len(said)) if said[n].role == "user")
            reply = "".join(each.text for each in said[place:end] if each.role == "assistant")
            if attempt := _likeliest(known.get(digests[place], ()), reply):
                return self._send(attempt, prompt, said[end:], digests[-1], resent)
        return self._send(None, prompt, said, digests[-1], resent)

    def send_after(
        self, parent: Sent | None, messages: Sequence[ClientMessage], resent: Resent = "unknown"
    ) -> Sent:
        """Send only new messages, for a client that does not resend its history."""
        prompt, said = _split(messages)
        after = self._latest()
        if not (after and after.sent == parent):
            after = Attempt(parent, 0, "") if parent else None
        # A message's own id tells a retry, by which time the chat's latest turn is its own.
        place = f"{parent.turn_id} {parent.start_index}" if parent and not said[-1].id else ""
        return self._send(after, prompt, said, self._digests(said, place)[-1], resent)

    def _send(
        self,
        parent: Attempt | None,
        prompt: str,
        said: Sequence[ClientMessage],
        digest: str,
        resent: Resent,
    ) -> Sent:
        given, alone = self.options.idempotency_key, not (self.is_known or parent)
        last = None
        if not given and (resent == "retry" or not alone):
            last = next(iter(read_attempts([digest]).get(digest, ())), None)
        if last and self._is_repeat(last, resent, alone=alone, is_first=not parent):
            return last.sent
        prompt_hash = _hash(prompt)
        seen, chat = last.sent.turn_id if last else "", self._name if self.id else ""
        key = AttemptKey(digest, seen, prompt_hash, alone, chat, given)
        is_told = parent is not None and parent.prompt == prompt_hash
        message = self._message("" if is_told else prompt, said, key)
        if parent is None:
            return send(self.project, Address(self.project.slug), message)
        session = find_session(self.project.slug, parent.sent.session_id, self.caller)
        if (at_index := past_turns.fork_index(parent.sent)) is None:
            return send(self.project, FollowUp(session), message)
        return fork(self.caller, session, at_index, message)

    def _is_repeat(self, last: Attempt, resent: Resent, *, alone: bool, is_first: bool) -> bool:
        sent, is_old = last.sent, time.time() - last.at > _RETRY_SECONDS
        if resent == "regenerate" or (is_old and is_first and not self.id):
            return False
        if resent == "retry" and (not alone or was_left_unanswered(sent)):
            return True
        # A fork would lose what came of the approval that the message had to wait for.
        is_unsafe = sent.waiting_for or not past_turns.has_ended(sent)
        if not (is_unsafe or past_turns.may_have_written(sent)):
            return False
        if alone:
            why = "This is a retry, and an equal request may already have made a change."
            fix = "Send an Idempotency-Key, a chat id or a user, so that the two can be told apart."
            raise Refusal("conflict", f"{why} {fix}")
        return True

    def _message(self, prompt: str, said: Sequence[ClientMessage], key: AttemptKey) -> Message:
        config, (*earlier, new) = get_config(), said
        most = config.max_message_chars
        if self.caller.is_end_user:
            most = min(most, self.project.agent.limits.chars_per_user_message)
        options = replace(self.options, idempotency_key=key, answers=True)
        message = Message.from_caller(self.caller, new.text, options)
        spare = max(config.max_attachments - len(new.files), 0)
        older = [file for each in earlier for file in each.files][::-1][:spare][::-1]
        context = as_context(prompt, earlier, most - len(new.text))
        return replace(message, context=context).with_files([*older, *new.files])

    @property
    def _name(self) -> str:
        return _hash(self.protocol, self.project.slug, self.caller.principal, self.user, self.id)

    def _latest(self) -> Attempt | None:
        found = read_attempts([self._name]).get(self._name) if self.id else None
        return found[0] if found else None

    def _digests(self, said: Sequence[ClientMessage], place: str = "") -> list[str]:
        start = _hash(self._name, place)
        return list(accumulate(said, lambda before, each: each.digest(before), initial=start))[1:]


def _likeliest(attempts: Sequence[Attempt], reply: str) -> Attempt | None:
    """A history may have had several replies. With none like the client's, it was edited."""
    scored = ((past_turns.likeness(each.sent, reply), each) for each in attempts)
    score, attempt = max(scored, key=itemgetter(0), default=(0, None))
    return attempt if score else None


def _split(messages: Sequence[ClientMessage]) -> tuple[str, list[ClientMessage]]:
    """A system prompt may hold the time of day, so it has no part in matching a history."""
    said = [each for each in messages if each.role != "system"]
    if not said or said[-1].role != "user":
        raise Refusal("invalid_request", "messages: The last one must be the user's.")
    if not (said[-1].text.strip() or said[-1].files):
        raise Refusal("invalid_request", "messages: The last one has no text and no file.")
    return "\n\n".join(each.text for each in messages if each.role == "system").strip(), said


def _hash(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
