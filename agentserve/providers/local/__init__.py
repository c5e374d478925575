"""`local:` models: llama.cpp's server, run in a child process on this machine."""

from collections.abc import Callable
from typing import Any

from agentserve.providers.local import sources, supervisor
from agentserve.providers.types import ModelError
from agentserve.sdk.agent import Model

__all__ = ["DEFAULT_PARAMS", "describe", "endpoint"]

# A small model calls tools best when it is nearly greedy, and on a CPU a runaway reply takes long.
DEFAULT_PARAMS: dict[str, Any] = {"temperature": 0.1, "max_tokens": 4096}


async def endpoint(model: Model, notify: Callable[[str], object]) -> tuple[str, str]:
    """Return the base URL and API key of the model's server, preparing and starting it if need be.

    While that takes, `notify` is called on the caller's event loop with progress for a person.
    """
    return await supervisor.reach(model.name, notify)


def describe(model: Model) -> str:
    """Say in one line what the first message to this model will meet. Uses no network."""
    try:
        sources.require_extra()
        source = sources.parse(model.name)
        if source.find():
            return f"{source} is ready and runs on this machine."
    except ModelError as error:
        return str(error)
    if source == sources.DEFAULT:
        return f"{source} will be downloaded (1.9 GB) at the first message."
    return f"{source} will be downloaded at the first message, which shows its size first."
