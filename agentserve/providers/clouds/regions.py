"""The region and project of a cloud's model, and the address that follows from them."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from agentserve.hosted_providers import (
    AWS_REGION,
    BY_PREFIX,
    GOOGLE_LOCATION,
    GOOGLE_PROJECT,
    Setting,
)
from agentserve.providers.types import ModelError


def usual_url(prefix: str, env: Mapping[str, str]) -> str:
    """Return where a provider is when no URL is set. Raises `ModelError` if that is not known."""
    provider = BY_PREFIX[prefix]
    if prefix == "bedrock":
        return f"https://bedrock-runtime.{aws_region('', env)}.amazonaws.com"
    if prefix == "vertex":
        location = google_location("", env)
        if location in ("us", "eu"):
            return f"https://aiplatform.{location}.rep.googleapis.com"
        return f"https://{location}-aiplatform.googleapis.com".replace("//global-", "//")
    if not provider.default_url:
        raise _unset(prefix, provider.url_name, "https://my-resource.openai.azure.com")
    return provider.default_url


def aws_region(url: str, env: Mapping[str, str]) -> str:
    """No region is assumed, because it decides in which country the prompts are read."""
    region = _in_host("bedrock", url) or _checked(AWS_REGION, env)
    if region := region or _checked(AWS_REGION._replace(name="AWS_DEFAULT_REGION"), env):
        return region
    raise _unset("bedrock", AWS_REGION.name, AWS_REGION.example)


def google_location(url: str, env: Mapping[str, str]) -> str:
    if BY_PREFIX["vertex"].owns(url):
        return _in_host("vertex", url) or "global"
    return _checked(GOOGLE_LOCATION, env) or "global"


def google_project(env: Mapping[str, str]) -> str:
    return _checked(GOOGLE_PROJECT, env)


def _in_host(prefix: str, url: str) -> str:
    found = re.fullmatch(BY_PREFIX[prefix].cloud_hosts, urlsplit(url).hostname or "")
    return "".join(found.groups("")) if found else ""


def _checked(setting: Setting, env: Mapping[str, str]) -> str:
    value = env.get(setting.name, "").strip()
    if value and not re.fullmatch(setting.pattern, value):
        raise ModelError("model_error", f"{setting.name} must look like {setting.example}.")
    return value


def _unset(prefix: str, name: str, example: str) -> ModelError:
    where = "Set it in .env, the environment or the admin"
    return ModelError("model_error", f"{prefix}: needs {name}, such as {example}. {where}.")
