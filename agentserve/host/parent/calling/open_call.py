"""A call that a host has not finished, and the callbacks that its `ctx` makes meanwhile."""

import asyncio
import contextvars
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agentserve.host import callbacks, notices
from agentserve.host.parent.calling.callback_handlers import HANDLERS, CallScope

_CALLBACKS_AT_ONCE = 8
# These mostly wait, and so take none of a call's places.
_WAITING_CALLBACKS = (callbacks.WaitForTurn, callbacks.CallTool, callbacks.CallMcpTool)


@dataclass
class OpenCall:
    id: int
    answer: asyncio.Future[Any]
    scope: CallScope | None
    lasting: bool
    began_at: float | None = None
    pieces: list[bytes] = field(default_factory=list)
    callbacks: dict[asyncio.Task[Any], type] = field(default_factory=dict)
    variables: contextvars.Context = field(default_factory=contextvars.copy_context)

    @cached_property
    def places(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(_CALLBACKS_AT_ONCE)

    def cancel_callbacks(self, *kinds: type) -> None:
        for task, kind in self.callbacks.items():
            if kind in kinds:
                task.cancel()


def call_back(call: OpenCall | None, message: Any) -> asyncio.Task[Any]:
    if not (call and (scope := call.scope)):
        raise RuntimeError(
            "This ctx belongs to a call that has ended. Use ctx.defer for work that follows it."
        )
    if len(call.callbacks) >= 2 * notices.MAX_OPEN_CALLBACKS:
        raise RuntimeError("This ctx has too many requests in progress.")

    async def answer() -> Any:
        if isinstance(message, _WAITING_CALLBACKS):
            return await HANDLERS[type(message)](scope, message)
        async with call.places:
            return await HANDLERS[type(message)](scope, message)

    task = asyncio.create_task(answer(), context=call.variables.copy())
    call.callbacks[task] = type(message)
    task.add_done_callback(call.callbacks.pop)
    return task
