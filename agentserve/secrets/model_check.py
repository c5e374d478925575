"""Tries a model, or lists a provider's, with the keys and base URLs that an agent would use."""

import asyncio
import os
from dataclasses import replace
from typing import NamedTuple

from pydantic import ValidationError

from agentserve.catalog import catalog
from agentserve.masking.maskers import mask
from agentserve.providers.client import ModelClient
from agentserve.providers.pricing import prices
from agentserve.providers.types import ModelError, Request, UserMessage
from agentserve.sdk.agent import Model
from agentserve.sdk.environment import Environment
from agentserve.sdk.events import Usage
from agentserve.secrets.store import secret_store
from agentserve.text.error_hints import reason

TEST_SECONDS = 30

_REQUEST = Request("Answer in one word.", [UserMessage("Say OK.")])


class ListedModel(NamedTuple):
    """The prices are in US dollars for a million tokens."""

    id: str
    window: int | None
    input: float | None
    output: float | None


async def test_model(model_id: str, agent: str = "") -> tuple[bool, str]:
    """Send one tiny request, with no retries. Return whether it was answered, and what to show.

    It uses no database and has a client of its own, so any event loop may run it.
    """
    try:
        model = Model(model_id)
    except ValidationError as invalid:
        return False, mask(f"model: {reason(invalid.errors()[0])}.")
    if model.provider == "local":
        return False, "A local model has no key or URL to test. It starts on an agent's first turn."
    project = catalog.projects().get(agent)
    # One of the agent's own models is tried at its own address, with its own key.
    own = (each for each in project.reachable_models if each.id == model.id) if project else ()
    model = next(iter(own), model).model_copy(update={"fallback": []})
    client = ModelClient()
    try:
        async with asyncio.timeout(TEST_SECONDS):
            await client.complete(model, _REQUEST, _environment(agent), lambda part: None)
    except TimeoutError:
        return False, f"{model.id} did not answer in {TEST_SECONDS} s."
    except ModelError as error:
        return False, mask(str(error))
    finally:
        await client.aclose()
    return True, f"{model.id} answered."


async def listed_models(prefix: str, agent: str = "") -> list[ListedModel]:
    """Raises `ModelError`. Like `test_model`, it runs on any event loop."""
    from agentserve.providers.listing import list_models  # Slow, and few pages need it.

    env = _environment(agent)
    try:
        async with asyncio.timeout(TEST_SECONDS):
            ids = await list_models(prefix, env)
    except TimeoutError:
        raise ModelError("model_unavailable", f"No list came in {TEST_SECONDS} s.") from None
    return await asyncio.to_thread(lambda: [_with_price(each, env) for each in ids])


def _with_price(model_id: str, env: Environment) -> ListedModel:
    rates = prices.rates(Model(model_id), env)
    # A whole million at once would be charged at the rate for long prompts.
    costs = (rates.cost(Usage(input_tokens=1000)), rates.cost(Usage(output_tokens=1000)))
    return ListedModel(model_id, rates.window, *(usd and usd * 1000 for usd in costs))


def _environment(agent: str) -> Environment:
    project = catalog.projects().get(agent)
    stored = {**secret_store.for_agent(agent), "AGENTSERVE_MODEL_RETRIES": "0"}
    return replace(Environment.of(project.env if project else os.environ), stored=stored)
