"""Calls one of an API's operations."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agentserve.config import get_config
from agentserve.harness.apis.addresses import AddressRules
from agentserve.harness.apis.answers import DOUBT, result_of
from agentserve.harness.apis.credentials import Credentials, References
from agentserve.harness.apis.encoding import encode
from agentserve.harness.apis.inputs import IDEMPOTENCY_KEY, Inputs, Values
from agentserve.harness.apis.transport import Answer, CutOff, Request, send
from agentserve.masking.maskers import Masker, current
from agentserve.sdk.apis import Api
from agentserve.sdk.context import Context
from agentserve.sdk.tools.decorator import OutcomeUnknown


class ApiClient:
    """`secrets` is read at each call, so a new value holds at once."""

    def __init__(
        self, api: Api, base_url: str, secrets: Mapping[str, str], rules: AddressRules
    ) -> None:
        self._api, self._base_url, self._secrets, self._rules = api, base_url, secrets, rules
        self._credentials = Credentials(api, rules)

    async def call(
        self, ctx: Context, inputs: Inputs, input: Mapping[str, Any], *, writes: bool
    ) -> Any:
        api, operation = self._api, inputs.operation
        references, masker = References(self._secrets, ctx.session), Masker(current())
        values = inputs.values(input, lambda name: references.fill(api.fixed[name]))
        values = await _with_files(ctx, inputs, values)
        request = encode(operation.server or self._base_url, operation, values)
        if writes:
            headers = (each.name for each in operation.arguments if each.place == "header")
            names = ["Idempotency-Key", *filter(IDEMPOTENCY_KEY.fullmatch, headers)]
            keys = dict.fromkeys(names, ctx.call_id)
            request = replace(request, headers={**request.headers, **keys})
        try:
            answer = await self.send(request, references, masker, get_config().max_attachment_bytes)
        except CutOff as error:
            if writes:
                raise OutcomeUnknown(f"{error} {DOUBT}") from None
            raise
        return await asyncio.to_thread(
            result_of, answer, masker, writes=writes, share_files=api.share_files
        )

    async def send(
        self, request: Request, references: References, masker: Masker, max_bytes: int
    ) -> Answer:
        """Send with the API's credentials. A token that is refused is replaced, once."""
        for _ in range(2 if self._api.oauth else 1):
            signed = await self._credentials.added_to(request, references, masker)
            answer = await send(signed, self._rules, self._api.timeout, max_bytes)
            if answer.status != 401:
                break
            self._credentials.forget_token(signed)
        return answer


async def _with_files(ctx: Context, inputs: Inputs, values: Values) -> Values:
    async def found(name: Any) -> Any:
        if isinstance(name, list):
            return [await found(each) for each in name]
        return await ctx.files.get(name)

    return [(each, await found(v) if inputs.takes_file(each) else v) for each, v in values]
