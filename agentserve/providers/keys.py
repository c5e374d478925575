"""Chooses a model's base URL and key. A key goes only to the host that it was given for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from agentserve.hosted_providers import (
    BY_KEY_NAME,
    BY_PREFIX,
    MODEL_SETTINGS,
    HostedProvider,
    origin,
)
from agentserve.providers.types import ModelError
from agentserve.sdk.agent import Model
from agentserve.sdk.environment import Environment


@dataclass(frozen=True, slots=True)
class Key:
    """`value` is empty if no key is sent. `advice` is what to do if the host refuses."""

    value: str = field(repr=False)
    advice: str = ""


def model_settings(variables: Mapping[str, str]) -> Environment:
    """A confined agent's models may use the providers' keys, and no other variable."""
    return Environment.of(variables).for_server((*MODEL_SETTINGS, "AGENTSERVE_MODEL_RETRIES"))


def base_url(model: Model, variables: Mapping[str, str]) -> str:
    env, provider = model_settings(variables), BY_PREFIX[model.provider]
    return model.base_url or env.get(provider.url_name, "").strip() or provider.default_url


def key_for(model: Model, variables: Mapping[str, str]) -> Key:
    """Raises `ModelError` if the model cannot do without a key and there is none for its host."""
    env, provider = model_settings(variables), BY_PREFIX[model.provider]
    name, url = model.api_key or provider.key_name, base_url(model, env)
    keys = [
        (source[name].strip(), _given_for(name, source, model, env))
        for source in env.sources
        if name in source
    ]
    if value := next((value for value, home in keys if origin(home) == origin(url)), ""):
        if not (value.isascii() and value.isprintable()):
            raise _refusal(f"{name} holds a character that no key has. Copy it again.")
        return Key(value, f"Check {name}.")

    advice = _advice(model, provider)
    withheld = next((home for value, home in keys if value), None)
    why = withheld and f"{name} is for {_host(withheld)}, so it was not sent to {_host(url)}."
    elsewhere = origin(url) != origin(provider.default_url)
    # A server of one's own often takes no key.
    if elsewhere and not model.api_key and (model.base_url or model.provider == "chat"):
        return Key("", f"{why or 'No key was sent.'} {advice}")
    if provider.url_name in env.stored and not (model.base_url or model.api_key):
        raise _refusal(f"{model.id} needs {name}. Store it beside the stored {provider.url_name}.")
    if why:
        raise _refusal(f"{model.id} has no key. {why} {advice}")
    local = "" if model.api_key else ", or use the model 'local:'"
    raise _refusal(f"{model.id} needs {name}. Set it in .env, the environment or the admin{local}.")


def _given_for(name: str, source: Mapping[str, str], model: Model, env: Environment) -> str:
    """Return the URL that a key belongs to: the one beside it, the server's, or the usual one."""
    if name not in BY_KEY_NAME and model.base_url:
        return model.base_url
    provider = BY_KEY_NAME.get(name) or BY_PREFIX[model.provider]
    # A stored URL can be moved without giving any key again but the provider's own.
    beside = {} if source is env.stored and name not in BY_KEY_NAME else source
    urls = (place.get(provider.url_name, "").strip() for place in (beside, env.process))
    return next(filter(None, urls), provider.default_url)


def _advice(model: Model, provider: HostedProvider) -> str:
    if model.api_key and model.api_key not in BY_KEY_NAME:
        return "If it is that host's key, give the model a base_url."
    if model.base_url or model.api_key:
        return 'Give this host\'s key a name of its own, and use Model(api_key="NAME").'
    return f"Set {provider.key_name} in the same place as {provider.url_name}."


def _host(url: str) -> str:
    """Only the origin is shown, since a URL may hold a password."""
    return "{}://{}:{}".format(*found) if (found := origin(url)) else "an invalid URL"


def _refusal(message: str) -> ModelError:
    return ModelError("model_auth", message)
