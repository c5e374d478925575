"""Where one model is served, and what a request to it carries."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import httpx

from agentserve.providers.failures import ProviderFailure
from agentserve.sdk.agent import Model


@dataclass(frozen=True, slots=True)
class Account:
    """What a vendor's library needs beside the URL. With `signed_in`, it finds the credentials."""

    key: str = field(default="", repr=False)
    signed_in: bool = False
    region: str = ""
    project: str = ""
    aws_keys: tuple[str, ...] = field(default=(), repr=False)


@dataclass(frozen=True, slots=True)
class Endpoint:
    """`url` takes the requests, or is the base URL of a library.

    `headers` hold the credentials, unless a library adds those.
    """

    model: Model
    url: httpx.URL
    headers: Mapping[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    key_advice: str = ""
    account: Account = Account()

    def explain(self, failure: ProviderFailure) -> str:
        """Return a failure's message, short and without the key, which servers like to quote."""
        message = str(failure)
        for secret in (*self.secrets, self.url.password):
            if len(secret) > 3:  # Anything shorter is a stand-in, and part of ordinary words.
                message = message.replace(secret, "[key]")
        message = message[:1000]
        if failure.code == "model_auth" and self.key_advice:
            message = f"{message.rstrip('.')}. {self.key_advice}"
        return message
