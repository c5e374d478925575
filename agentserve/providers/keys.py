"""Chooses a model's base URL, key and headers. A key goes only to the host it was given for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from agentserve.hosted_providers import (
    BY_KEY_NAME,
    BY_PREFIX,
    BY_URL_NAME,
    GOOGLE_PROJECT,
    MODEL_SETTINGS,
    HostedProvider,
    origin,
)
from agentserve.providers.clouds.credentials import aws_keys
from agentserve.providers.clouds.regions import google_project, usual_url
from agentserve.providers.types import ModelError
from agentserve.sdk.agent import Model
from agentserve.sdk.connections import SECRET_REFERENCE
from agentserve.sdk.environment import Environment

_FOR_MODELS = (*MODEL_SETTINGS, "AWS_DEFAULT_REGION", "AGENTSERVE_MODEL_RETRIES")


@dataclass(frozen=True, slots=True)
class Key:
    """`value` is empty if no key is sent. `advice` is what to do if the host refuses."""

    value: str = field(repr=False)
    advice: str = ""
    from_cloud: bool = False  # The server's own identity at its cloud takes the key's place.


def model_settings(variables: Mapping[str, str]) -> Environment:
    """A confined agent's models may use the providers' keys, and no other variable."""
    return Environment.of(variables).for_server(_FOR_MODELS)


def base_url(model: Model, variables: Mapping[str, str]) -> str:
    """Raises `ModelError` if a cloud's address or region is not set."""
    env, provider = model_settings(variables), BY_PREFIX[model.provider]
    url = model.base_url or env.get(provider.url_name, "").strip() or usual_url(model.provider, env)
    if provider.url_path and origin(url):
        parts = urlsplit(url)
        if provider.url_path.startswith(parts.path.rstrip("/")):
            return parts._replace(path=provider.url_path).geturl()
    return url


def key_for(model: Model, variables: Mapping[str, str]) -> Key:
    """Raises `ModelError` if the model cannot do without a key and there is none for its host."""
    env, provider = model_settings(variables), BY_PREFIX[model.provider]
    name, url = model.api_key or provider.key_name, base_url(model, env)
    value, why = _look_up(name, model, url, env)
    if value:
        return Key(value, f"Check {name}.")

    advice = _advice(model, provider)
    if not model.api_key:
        servers_own = origin(env.process.get(provider.url_name, "").strip())
        if provider.cloud_hosts and (provider.owns(url) or origin(url) == servers_own):
            _check_only_a_model_is_reached(model, url, env)
            if env.withheld is not None:
                _check_identity_is_shared(model, url, env)
            fix = f"Check what the server's credentials may do, or set {name}."
            return Key("", f"{why} {fix}".lstrip(), from_cloud=True)
        elsewhere = origin(url) != origin(provider.default_url)
        # A server of one's own often takes no key.
        if not provider.needs_key or (elsewhere and (model.base_url or model.provider == "chat")):
            return Key("", f"{why or 'No key was sent.'} {advice}")
    if provider.url_name in env.stored and not (model.base_url or model.api_key):
        raise _refusal(f"{model.id} needs {name}. Store it beside the stored {provider.url_name}.")
    if why:
        raise _refusal(f"{model.id} has no key. {why} {advice}")
    local = "" if model.api_key else ", or use the model 'local:'"
    raise _refusal(f"{model.id} needs {name}. Set it in .env, the environment or the admin{local}.")


def _check_only_a_model_is_reached(model: Model, url: str, env: Environment) -> None:
    """A cloud's credentials open its whole API, so only the server may choose a path in it."""
    provider = BY_PREFIX[model.provider]
    servers_own = env.process.get(provider.url_name, "").strip()
    paths = {urlsplit(servers_own).path.rstrip("/"), provider.url_path, "", "/v1", "/v1beta1"}
    odd = "?" in url or "#" in url or re.search(r"\.\.|[?#%]", model.name)
    if odd or urlsplit(url).path.rstrip("/") not in paths:
        raise _refusal(
            f"The server's cloud credentials are not sent for {model.id}. "
            "Give a base URL with no path and a plain model name, or set a key."
        )


def _check_identity_is_shared(model: Model, url: str, env: Environment) -> None:
    """A confined agent gets the server's identity as it does a key: once set up, for its own host.

    A machine may have an identity for other work, and what is stored may be the agent's own.
    """
    provider, server = BY_PREFIX[model.provider], env.process
    if model.provider == "bedrock" and aws_keys(env):
        return
    names = (*(setting.name for setting in provider.settings[:1]), provider.url_name)
    also = ("AWS_DEFAULT_REGION",) if model.provider == "bedrock" else ()
    home = _given_for(provider.key_name, server, model, url, env)
    if not any(server.get(name, "").strip() for name in (*names, *also)):
        why = f"its environment has no {names[0]}"
    elif origin(home) != origin(url):
        why = f"they are for {_host(home)}"
    elif model.provider == "vertex" and google_project(env) != google_project(server):
        why = f"its environment names another {GOOGLE_PROJECT.name}"
    else:
        return
    raise _refusal(
        f"{model.id} is a confined agent's model, and does not get the server's cloud credentials: "
        f"{why}. Change that, or store {provider.key_name}."
    )


def headers_for(
    model: Model, variables: Mapping[str, str]
) -> tuple[dict[str, str], tuple[str, ...]]:
    """Return the model's own headers, and the secrets in them. Each is treated as a key is."""
    secrets: list[str] = []

    def fill(reference: re.Match[str]) -> str:
        env = model_settings(variables)
        value, why = _look_up(reference[1], model, base_url(model, env), env)
        if not value:
            why = why or "Set it in .env, the environment or the admin."
            raise _refusal(f"A header of {model.id} needs {reference[1]}. {why}")
        secrets.append(value)
        return value

    filled = {name.lower(): SECRET_REFERENCE.sub(fill, v) for name, v in model.headers.items()}
    return filled, tuple(secrets)


def _look_up(name: str, model: Model, url: str, env: Environment) -> tuple[str, str]:
    """Return the secret if it may go to `url`, or else why one that is set may not."""
    if name in BY_URL_NAME:  # It may hold a password, which is for its own host.
        raise _refusal(f"{name} is a base URL, and cannot be sent as a key.")
    keys = [
        (source[name].strip(), _given_for(name, source, model, url, env))
        for source in env.sources
        if name in source
    ]
    if value := next((value for value, home in keys if origin(home) == origin(url)), ""):
        if not (value.isascii() and value.isprintable()):
            raise _refusal(f"{name} holds a character that no key has. Copy it again.")
        return value, ""
    withheld = (_host(home) if home else "its provider" for value, home in keys if value)
    home = next(withheld, "")
    return "", home and f"{name} is for {home}, so it was not sent to {_host(url)}."


def _given_for(
    name: str, source: Mapping[str, str], model: Model, url: str, env: Environment
) -> str:
    """Return the URL that a key belongs to: the one beside it, the server's, or the usual one."""
    if name not in BY_KEY_NAME and model.base_url:
        return model.base_url
    provider = BY_KEY_NAME.get(name) or BY_PREFIX[model.provider]
    # A stored URL can be moved without giving any key again but the provider's own.
    beside = {} if source is env.stored and name not in BY_KEY_NAME else source
    urls = (place.get(provider.url_name, "").strip() for place in (beside, env.process))
    usual = url if provider.cloud_hosts and provider.owns(url) else provider.default_url
    return next(filter(None, urls), usual)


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
