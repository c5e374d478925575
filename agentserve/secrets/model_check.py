"""Tries a model with the keys and base URLs that an agent would use."""

import asyncio
import os
from dataclasses import replace

from pydantic import ValidationError

from agentserve.catalog import catalog
from agentserve.masking.maskers import mask
from agentserve.providers.client import ModelClient
from agentserve.providers.types import ModelError, Request, UserMessage
from agentserve.sdk.agent import Model
from agentserve.sdk.environment import Environment
from agentserve.secrets.store import secret_store
from agentserve.text.error_hints import reason

TEST_SECONDS = 30

_REQUEST = Request("Answer in one word.", [UserMessage("Say OK.")])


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
    stored = {**secret_store.for_agent(agent), "AGENTSERVE_MODEL_RETRIES": "0"}
    env = replace(Environment.of(project.env if project else os.environ), stored=stored)
    client = ModelClient()
    try:
        async with asyncio.timeout(TEST_SECONDS):
            await client.complete(model, _REQUEST, env, lambda part: None)
    except TimeoutError:
        return False, f"{model.id} did not answer in {TEST_SECONDS} s."
    except ModelError as error:
        return False, mask(str(error))
    finally:
        await client.aclose()
    return True, f"{model.id} answered."
