"""Answers a host's callbacks with the context that the server made for the call."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field, fields, replace
from typing import Any, cast, get_type_hints

from agentserve.harness.calls.result_files import split_files
from agentserve.harness.calls.results import off_loop
from agentserve.host import callbacks
from agentserve.host.file_transfer import FileInSlot, PutPiece, Slots, TakePiece
from agentserve.host.wire import Message
from agentserve.integrations.github.errors import GitHubError
from agentserve.masking.maskers import mask
from agentserve.sdk.channels.context import ChannelContext, SendOptions, TurnHandle, TurnResult
from agentserve.sdk.context import Context, SessionInfo
from agentserve.sdk.context_parts.mcp import McpResult, McpTool
from agentserve.sdk.context_parts.reminders import Reminder, ReminderRequest
from agentserve.sdk.context_parts.shell import CommandResult
from agentserve.sdk.events import FileRef
from agentserve.sdk.github.context import GitHubContext
from agentserve.text.long_text import cut

Handler = Callable[["CallScope", Any], Coroutine[Any, Any, Any]]

HANDLERS: dict[type[Message[Any]], Handler] = {}

# An `on_start` may send for as long as the server runs.
_KEPT_TURNS = 10_000


@dataclass
class CallScope:
    """All that one call's callbacks can reach."""

    ctx: Context
    turns: dict[str, TurnHandle] = field(default_factory=dict)
    slots: Slots = field(default_factory=Slots)

    @property
    def channel(self) -> ChannelContext:
        if not isinstance(self.ctx, ChannelContext):
            raise RuntimeError("Only a channel's, a hook's or a schedule's ctx can do this.")
        return self.ctx


def handler(function: Handler) -> Handler:
    """Have a function answer the callback that is the type of its parameter `asked`."""
    HANDLERS[get_type_hints(function)["asked"]] = function
    return function


@handler
async def progress(scope: CallScope, asked: callbacks.Progress) -> None:
    await scope.ctx.progress(cut(asked.text, mask))


@handler
async def use_key_values(scope: CallScope, asked: callbacks.UseKeyValues) -> Any:
    values = scope.ctx.kv.shared if asked.shared else scope.ctx.kv
    return await getattr(values, asked.method)(**asked.arguments)


@handler
async def list_mcp_tools(scope: CallScope, asked: callbacks.ListMcpTools) -> list[McpTool]:
    return await scope.ctx.mcp.tools(asked.connection)


@handler
async def call_mcp_tool(scope: CallScope, asked: callbacks.CallMcpTool) -> McpResult:
    return await scope.ctx.mcp.call(asked.connection, asked.tool, asked.input)


@handler
async def read_mcp_resource(scope: CallScope, asked: callbacks.ReadMcpResource) -> McpResult:
    return await scope.ctx.mcp.read(asked.connection, asked.uri)


@handler
async def add_reminder(scope: CallScope, asked: callbacks.AddReminder) -> Reminder:
    given = asked.request
    request = ReminderRequest.of(mask(given.message), given.at, None)
    origin = given.origin[: len(request.origin)]
    return await scope.ctx.reminders.store.add(asked.session_id, replace(request, origin=origin))


@handler
async def list_reminders(scope: CallScope, asked: callbacks.ListReminders) -> list[Reminder]:
    return await scope.ctx.reminders.store.pending(asked.session_id)


@handler
async def cancel_reminder(scope: CallScope, asked: callbacks.CancelReminder) -> bool:
    return await scope.ctx.reminders.store.cancel(asked.session_id, asked.reminder_id)


@handler
async def put_piece(scope: CallScope, asked: PutPiece) -> None:
    scope.slots.put(asked)


@handler
async def take_piece(scope: CallScope, asked: TakePiece) -> bytes:
    return scope.slots.take(asked)


@handler
async def list_files(scope: CallScope, asked: callbacks.ListFiles) -> list[FileRef]:
    return await scope.ctx.files.source.refs()


@handler
async def load_file(scope: CallScope, asked: callbacks.LoadFile) -> FileInSlot:
    return scope.slots.offer(await scope.ctx.files.source.load(asked.file_id))


@handler
async def post_in_slack(scope: CallScope, asked: callbacks.PostInSlack) -> str | None:
    return await scope.ctx.slack.post(asked.channel, asked.text, thread=asked.thread, via=asked.via)


@handler
async def start_slack_thread(scope: CallScope, asked: callbacks.StartSlackThread) -> str | None:
    return await scope.ctx.slack.start(asked.channel, asked.heading, asked.message, via=asked.via)


@handler
async def use_github(scope: CallScope, asked: callbacks.UseGitHub) -> Any:
    github = scope.ctx.github.within(asked.repository) if asked.repository else scope.ctx.github
    if asked.method == "token" and github.keeps_token and github.account.source != "App":
        raise GitHubError(
            "A confined agent is not given the server's GitHub token. Use a GitHub App, or store "
            "GITHUB_TOKEN as a secret and declare it."
        )
    found = await getattr(github, asked.method)(*asked.arguments, **asked.keywords)
    return replace(found, headers=dict(found.headers)) if asked.method == "request" else found


@handler
async def run_command(scope: CallScope, asked: callbacks.RunCommand) -> CommandResult:
    return await scope.ctx.shell(
        asked.command, input=asked.input, seconds=asked.seconds, writes=asked.writes
    )


@handler
async def find_checkout(scope: CallScope, asked: callbacks.FindCheckout) -> callbacks.FoundCheckout:
    found = await scope.ctx.checkout(asked.name)
    return callbacks.FoundCheckout(found.name, found.url, found.ref, found.path)


@handler
async def diff_checkout(scope: CallScope, asked: callbacks.DiffCheckout) -> str:
    return await (await scope.ctx.checkout(asked.name)).diff()


@handler
async def push_checkout(scope: CallScope, asked: callbacks.PushCheckout) -> str | None:
    checkout = await scope.ctx.checkout(asked.name)
    return await checkout.push(
        asked.message, branch=asked.branch, author=asked.author, exactly=asked.exactly
    )


@handler
async def update_checkout(scope: CallScope, asked: callbacks.UpdateCheckout) -> str:
    return await (await scope.ctx.checkout(asked.name)).update()


@handler
async def send(scope: CallScope, asked: callbacks.Send) -> callbacks.SentTurn:
    ctx, options = scope.channel, cast(SendOptions, asked.options)
    if asked.attachments:
        options["attachments"] = await scope.slots.received(asked.attachments)
    if isinstance(ctx, GitHubContext):  # The host's own has added the event's facts.
        turn = await ctx.start_turn(asked.message, options)
    else:
        turn = await ctx.send(asked.message, **options)
    scope.turns[turn.turn_id] = turn
    if len(scope.turns) > _KEPT_TURNS:
        del scope.turns[next(iter(scope.turns))]
    return callbacks.SentTurn(*(getattr(turn, each.name) for each in fields(callbacks.SentTurn)))


@handler
async def wait_for_turn(scope: CallScope, asked: callbacks.WaitForTurn) -> TurnResult:
    return await scope.turns[asked.turn_id].wait(asked.timeout)


@handler
async def find_session(scope: CallScope, asked: callbacks.FindSession) -> SessionInfo | None:
    return await scope.channel.find(asked.key)


@handler
async def call_tool(scope: CallScope, asked: callbacks.CallTool) -> callbacks.ToolResult:
    result = await scope.channel.call_tool(asked.name, asked.input)
    output, files = await off_loop(split_files, result)
    return callbacks.ToolResult(output, [scope.slots.offer(file) for file in files])


@handler
async def defer(scope: CallScope, asked: callbacks.Defer) -> None:
    await scope.channel._host.defer(asked.name, asked.arguments)


@handler
async def note(scope: CallScope, asked: callbacks.Note) -> Any:
    await scope.channel.note(asked.name, asked.value)
    return scope.channel.notes[asked.name]
