"""Reads and writes AGENTSERVE_MODEL_PRICES, as in `azure:support=3/15, groq:small=0.1/0.5`."""

from collections.abc import Mapping
from functools import lru_cache

from agentserve.hosted_providers import PRICES_NAME
from agentserve.providers.keys import model_settings
from agentserve.providers.types import ModelError
from agentserve.sdk.agent import Model, Price

FORM = "Write each price as MODEL=INPUT/OUTPUT, such as azure:support=3/15, with commas between."


def price_of(model: Model, variables: Mapping[str, str]) -> Price | None:
    """Return the model's own price, or else the one that is set for its id."""
    if model.price:
        return model.price
    for source in model_settings(variables).sources:
        try:
            if (text := source.get(PRICES_NAME)) and (price := parse(text).get(model.id)):
                return price
        except ValueError:
            raise ModelError("model_error", f"{PRICES_NAME} cannot be read. {FORM}") from None
    return None


@lru_cache(maxsize=256)
def parse(text: str) -> Mapping[str, Price]:
    """Raises ValueError. A later price for a model replaces an earlier one."""
    prices = {}
    for entry in filter(str.strip, text.split(",")):
        model_id, _, written = entry.rpartition("=")
        rates = [float(rate) if rate.strip() else None for rate in written.split("/")]
        rates += [None] * (len(Price.model_fields) - len(rates))
        fields = dict(zip(Price.model_fields, rates, strict=True))
        prices[Model(model_id).id] = Price.model_validate(fields)
    return prices


def write(prices: Mapping[str, Price]) -> str:
    return ", ".join(f"{model_id}={_rates(price)}" for model_id, price in sorted(prices.items()))


def _rates(price: Price) -> str:
    rates = ("" if rate is None else repr(rate) for rate in price.model_dump().values())
    return "/".join(rate.removesuffix(".0") for rate in rates).rstrip("/")
