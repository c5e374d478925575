"""A model's prices and context window: its own, or those in the list of genai-prices."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial

from agentserve.hosted_providers import BY_PREFIX, origin
from agentserve.providers.keys import base_url
from agentserve.providers.pricing.price_setting import price_of
from agentserve.providers.types import ModelError
from agentserve.sdk.agent import Model, Price
from agentserve.sdk.events import Usage


@dataclass(frozen=True, slots=True)
class Rates:
    calculate: Callable[[Usage], float] | None
    window: int | None

    @property
    def known(self) -> bool:
        return self.calculate is not None

    def cost(self, usage: Usage) -> float | None:
        # A server that reported nothing is not the same as a free one.
        if self.calculate is None or not (usage.input_tokens or usage.output_tokens):
            return None
        try:
            return self.calculate(usage)
        except ValueError:  # The counts contradict each other.
            return None


_UNLISTED = Rates(None, None)
_FREE = Rates(lambda _: 0.0, None)
_looked_up: set[tuple[str, str, str]] = set()


class Prices:
    """Looks each model up once, in a thread: loading the list takes half a second."""

    def __init__(self) -> None:
        self._rates: dict[tuple[object, ...], asyncio.Future[Rates]] = {}

    def rates(self, model: Model, env: Mapping[str, str]) -> asyncio.Future[Rates]:
        """Start the look-up, if need be. The future is shared, so await it through a shield."""
        key = (model.provider, model.name, base_url(model, env), price_of(model, env))
        if (found := self._rates.get(key)) is None:
            loop = asyncio.get_running_loop()
            found = self._rates[key] = loop.run_in_executor(None, _rates_at, *key)
        return found


def rates(model: Model, env: Mapping[str, str]) -> Rates:
    """Blocks while the list loads."""
    return _FREE if model.provider == "local" else _rates_at(*_identity(model, env))


async def look_up(model: Model, env: Mapping[str, str]) -> Rates:
    """As `rates`, for the event loop. Only a model's first look-up is worth a thread."""
    if model.provider == "local":
        return _FREE
    prefix, name, url, price = _identity(model, env)
    if (prefix, name, url) not in _looked_up:
        await asyncio.to_thread(_listed, prefix, name, url)
        _looked_up.add((prefix, name, url))
    return _rates_at(prefix, name, url, price)


def _identity(model: Model, env: Mapping[str, str]) -> tuple[str, str, str, Price | None]:
    url, price = "", model.price
    with suppress(ModelError):  # The request itself reports a bad setting.
        price = price_of(model, env)
        url = base_url(model, env)
    return model.provider, model.name, url, price


def why_unlimited(limit: str, model_id: str) -> str:
    return (
        f"{limit} cannot cover {model_id}, whose price is unknown; give it in dollars "
        f'for a million tokens, as in Model("{model_id}", price=Price(input=3, output=15)), '
        "or name the model in the agent's form and fill in its two prices, "
        "or give it on the admin's page of model providers"
    )


def _rates_at(prefix: str, name: str, url: str, price: Price | None) -> Rates:
    listed = _listed(prefix, name, url)
    return Rates(partial(_calculate, price), listed.window) if price else listed


def _calculate(price: Price, usage: Usage) -> float:
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    return (
        max(usage.input_tokens - read - written, 0) * price.input
        + read * (price.input if price.cache_read is None else price.cache_read)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    ) / 1_000_000


@lru_cache(maxsize=256)
def _listed(prefix: str, name: str, url: str) -> Rates:
    # Any server can host an open model under its usual name, so `chat:` is priced by host alone.
    found = origin(url)
    here = not found or found[1] in ("127.0.0.1", "localhost", "::1")
    if prefix == "ollama":  # It passes a model whose name ends in `cloud` on to a paid service.
        return _FREE if here and not name.endswith("cloud") else _UNLISTED
    if prefix == "chat" and here:
        return _UNLISTED

    import genai_prices

    snapshot = genai_prices.data_snapshot.get_snapshot()
    try:
        try:
            provider = snapshot.find_provider(None, None, url)
        except LookupError:
            if prefix == "chat":
                raise
            provider = snapshot.find_provider(None, BY_PREFIX[prefix].price_list, None)
        _, listed = snapshot.find_provider_model(name, provider, None, None)
    except LookupError:
        return _UNLISTED

    def calculate(usage: Usage) -> float:
        tokens = genai_prices.Usage(**usage.model_dump(by_alias=False))
        return float(listed.calc_price(tokens, provider).total_price)

    return Rates(calculate, listed.context_window)
