"""A message on its way into a session's log: who sent it, what it says, and how it is to run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from agentserve.access.callers import Caller
from agentserve.config import get_config
from agentserve.sdk.channels.context import WhenBusy
from agentserve.sdk.cloud import Cloud
from agentserve.sdk.events import ClientTool, FileRef, MessageReceived
from agentserve.sdk.files import File
from agentserve.sdk.principals import is_end_user
from agentserve.sdk.users import User
from agentserve.web.errors import Refusal
from sessions.attachments import storage, uploads
from sessions.ids import new_id
from sessions.log.idempotency import IdempotencyKey
from sessions.log.transaction import Draft, WithPrivate


@dataclass(frozen=True)
class TextPart:
    text: str


@dataclass(frozen=True)
class FilePart:
    """`send` stores the file under this id, once the message has been admitted."""

    file: File
    id: str = field(default_factory=lambda: new_id("file"))

    def reference(self, agent: str) -> FileRef:
        file, url = self.file, storage.url_of(agent, self.id)
        return FileRef(
            id=self.id, name=file.name, media_type=file.media_type, size=file.size, url=url
        )


@dataclass(frozen=True)
class StoredPart:
    """A file that a session has already, as when it is handed to a subagent."""

    ref: FileRef

    def reference(self, agent: str) -> FileRef:
        return self.ref.model_copy(update={"url": storage.url_of(agent, self.ref.id)})


Part = TextPart | FilePart | StoredPart
"""Every kind of content that a message can have."""


@dataclass(frozen=True, kw_only=True)
class MessageOptions:
    when_busy: WhenBusy | None = "queue"
    """None leaves it to `sessions.lifecycle.intake.follow_ups`."""
    answers: bool = False
    """If the session waits on a question for this sender, the message is its answer."""
    answers_for_anyone: bool = False
    """The sender is trusted with other people's turns, as an operator is."""
    workspace_files: Mapping[str, str] = field(default_factory=dict)
    state: Mapping[str, Any] = field(default_factory=dict)
    idempotency_key: IdempotencyKey | None = None
    generation: str = ""
    """Where its turn runs, if not on the generation that is active when it is claimed."""
    traceparent: str = ""
    output_schema: Mapping[str, Any] | None = None
    """What its turn's answer must fit. See `sessions.api.output_schema`."""
    without_tools: bool = False
    client_tools: Sequence[ClientTool] = ()

    # These count only for the message that starts a session.
    owner: str = ""
    """Who owns the session, if not the sender."""
    title: str | None = None
    dry_run: bool = False
    as_of: datetime | None = None
    workspace_dir: Path | None = None
    cloud: Cloud | None = None
    task: bool = False
    """The session has this one turn, and ends with `session.completed` or `session.failed`."""


@dataclass(frozen=True)
class Message:
    sender: str
    """The principal whose memory the turn uses. The sender of a session's first message owns it."""
    parts: Sequence[Part]
    options: MessageOptions = field(default_factory=MessageOptions)
    user: User | None = None
    """The sender's name and claims, if their credential had any."""
    typed: bool = False
    """An end user wrote it themselves, so they may read it back."""
    context: str = ""
    """A client's own history and system prompt, which the model reads before the text."""
    sent_by: Sequence[str] = ()
    """Who wrote or relayed it in the sender's name."""

    @classmethod
    def from_text(
        cls, sender: str, text: str, options: MessageOptions | None = None, user: User | None = None
    ) -> Self:
        return cls(sender, [TextPart(text)], options or MessageOptions(), user)

    @classmethod
    def from_caller(cls, caller: Caller, text: str, options: MessageOptions | None = None) -> Self:
        message = cls.from_text(caller.principal, text, options, caller.user)
        return replace(message, typed=caller.is_end_user, sent_by=[caller.sent_by])

    def with_files(self, files: Iterable[File]) -> Self:
        return replace(self, parts=[*self.parts, *map(FilePart, files)])

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if isinstance(part, TextPart))

    @property
    def chars(self) -> int:
        return len(self.text) + len(self.context)

    @property
    def files(self) -> dict[str, File]:
        """Those that have yet to be stored, by their ids."""
        return {part.id: part.file for part in self.parts if isinstance(part, FilePart)}

    def references(self, agent: str) -> list[FileRef]:
        return [part.reference(agent) for part in self.parts if not isinstance(part, TextPart)]

    def check_size(self) -> None:
        config = get_config()
        # `Admission.check` holds an end user to their own limit.
        if not is_end_user(self.sender) and self.chars > config.max_message_chars:
            limit = f"{config.max_message_chars:,} characters"
            raise Refusal("too_large", f"message: The limit is {limit}. Send it in workspaceFiles.")
        if len(self.options.workspace_files) > config.max_workspace_files:
            limit = f"{config.max_workspace_files:,} files"
            raise Refusal("too_large", f"workspaceFiles: The limit is {limit}. Send fewer.")
        uploads.check_files(list(self.files.values()))

    def as_event(self, agent: str) -> Draft:
        received = MessageReceived(
            text=self.text,
            sender=self.sender,
            typed=self.typed,
            attachments=self.references(agent),
            context=self.context,
            output_schema=self.options.output_schema,
            without_tools=self.options.without_tools,
            client_tools=list(self.options.client_tools),
        )
        # The agent may change its copy of a file, and an eval made of the session needs this one.
        kept = {"traceparent": self.options.traceparent, "files": {**self.options.workspace_files}}
        private = {name: value for name, value in kept.items() if value}
        return WithPrivate(received, private) if private else received
