"""Fills in an API's `${...}` references, and adds its credentials to a request."""

import asyncio
import base64
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote_plus, urlencode

from agentserve.harness.apis.addresses import AddressRules
from agentserve.harness.apis.operations import FORM
from agentserve.harness.apis.transport import Answer, CutOff, NotSent, Request, send
from agentserve.masking.maskers import Masker
from agentserve.sdk.apis import REFERENCE, Api, ClientCredentials
from agentserve.sdk.context import SessionInfo

_TOKEN_SECONDS = 20
_TOKEN_BYTES = 2**20


@dataclass(frozen=True)
class References:
    """What `${...}` stands for in one call."""

    secrets: Mapping[str, str] = field(repr=False)
    session: SessionInfo = field(default_factory=SessionInfo)

    def fill(self, template: Any) -> Any:
        if not isinstance(template, str):
            return template
        if whole := REFERENCE.fullmatch(template):
            return self._value(whole[1])
        return REFERENCE.sub(lambda found: str(self._value(found[1])), template)

    def text(self, template: str) -> str:
        return str(self.fill(template))

    def _value(self, name: str) -> Any:
        if "." not in name:
            if secret := self.secrets.get(name, "").strip():
                return secret
            raise NotSent(f"The secret {name} is not set. Nothing was sent.")
        value: Any = self.session.id
        if name.startswith("user."):
            if (user := self.session.user) is None:
                raise NotSent(f"This call needs ${{{name}}}, and it has no user. Nothing was sent.")
            own = {"user.id": user.id, "user.name": user.name}
            value = own.get(name, user.claims.get(name.removeprefix("user.claims.")))
        if value in (None, "", [], {}):
            raise NotSent(f"This call needs ${{{name}}}, which has no value. Nothing was sent.")
        return value


@dataclass(frozen=True, repr=False)
class _Token:
    client: tuple[str, str]
    value: str
    expires: float


class Credentials:
    """One API's. Every session shares its OAuth token."""

    def __init__(self, api: Api, rules: AddressRules) -> None:
        self._api, self._rules = api, rules
        self._token: _Token | None = None
        self._asking = asyncio.Lock()

    async def added_to(self, request: Request, references: References, masker: Masker) -> Request:
        """`masker` learns the values that are made here, which the agent's own does not know."""
        api, text = self._api, references.text
        headers = {name: text(value) for name, value in api.headers.items()}
        query = {name: text(value) for name, value in api.query.items()}
        if api.basic:
            encoded = _basic(text(api.basic.username), text(api.basic.password))
            masker.register("BASIC_AUTH", encoded)
            headers["Authorization"] = f"Basic {encoded}"
        elif api.oauth:
            client = text(api.oauth.client_id), text(api.oauth.client_secret)
            async with self._asking:
                token = self._token
                if not (token and token.client == client and token.expires > time.monotonic()):
                    token = self._token = await self._new_token(api.oauth, client)
            masker.register("OAUTH_TOKEN", token.value)
            headers["Authorization"] = f"Bearer {token.value}"
        return replace(request, headers={**request.headers, **headers}, query=query)

    def forget_token(self, refused: Request) -> None:
        if self._token and refused.headers.get("Authorization") == f"Bearer {self._token.value}":
            self._token = None

    async def _new_token(self, oauth: ClientCredentials, client: tuple[str, str]) -> _Token:
        """The standard has the secret in a header, and many servers want it in the form."""
        basic = {"Authorization": f"Basic {_basic(*map(quote_plus, client))}"}
        answer = await self._ask(oauth, basic, {})
        if answer.status in (400, 401, 403):
            answer = await self._ask(
                oauth, {}, {"client_id": client[0], "client_secret": client[1]}
            )
        said: dict[str, Any] = {}
        with suppress(ValueError, TypeError, RecursionError):
            said = dict(json.loads(answer.content or b""))
        if answer.status >= 300 or not isinstance(said.get("access_token"), str):
            why = f"HTTP {answer.status} {str(said.get('error', ''))[:100]}".strip()
            raise NotSent(f"The token URL gave no access token ({why}). Nothing was sent.")
        seconds = 3600.0
        with suppress(KeyError, ValueError, TypeError):
            seconds = float(said["expires_in"])
        return _Token(client, said["access_token"], time.monotonic() + 0.9 * seconds)

    async def _ask(
        self, oauth: ClientCredentials, headers: dict[str, str], fields: dict[str, str]
    ) -> Answer:
        wanted = {"scope": " ".join(oauth.scopes), "audience": oauth.audience}
        form = {"grant_type": "client_credentials"} | {k: v for k, v in wanted.items() if v}
        headers = headers | {"Content-Type": FORM, "Accept": "application/json"}
        request = Request("POST", oauth.token_url, headers, urlencode(form | fields).encode())
        try:
            return await send(request, self._rules, _TOKEN_SECONDS, _TOKEN_BYTES)
        except (CutOff, NotSent) as error:
            raise NotSent(f"The token URL gave no access token. {error}") from None


def _basic(username: str, password: str) -> str:
    return base64.b64encode(f"{username}:{password}".encode()).decode()
