"""Puts an API's settings and its document together: where it is, and what can be called."""

import asyncio
import hashlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import urljoin

import httpx
from pydantic import TypeAdapter

from agentserve.harness.apis.addresses import AddressRules
from agentserve.harness.apis.client import ApiClient
from agentserve.harness.apis.credentials import References
from agentserve.harness.apis.document import MAX_DOCUMENT_BYTES, DocumentError, parse
from agentserve.harness.apis.operations import Description, Operation, Skipped, by_hand, describe
from agentserve.harness.apis.transport import Answer, Request, same_origin, send
from agentserve.masking.maskers import Masker
from agentserve.sdk.apis import Api, BaseUrl, is_url
from agentserve.sdk.tools.decorator import ToolError

_FETCH_SECONDS = 30
_KEPT_DOCUMENTS = 8

# A page, a preview and a build read the same document in turn, and a large one takes seconds.
_described: dict[bytes, Description] = {}


@dataclass(frozen=True)
class Catalogue:
    title: str
    base_url: str
    operations: list[Operation]
    skipped: list[Skipped]


def description_of(content: bytes) -> Description:
    """Raises DocumentError."""
    global _described
    key = hashlib.sha256(content).digest()
    if (found := _described.get(key)) is None:
        found = describe(parse(content))
        _described = dict([*_described.items(), (key, found)][-_KEPT_DOCUMENTS:])
    return found


def documented_url(server: str, document_url: str) -> str | None:
    """Where a document says that its API is, if that is a whole address."""
    with suppress(ValueError):
        url = urljoin(document_url, server or "/") if is_url(document_url) else server
        return str(httpx.URL(TypeAdapter(BaseUrl).validate_python(url)))
    return None


def catalogue_of(api: Api, content: bytes | None) -> Catalogue:
    """Raises DocumentError."""
    found = Description() if content is None else description_of(content)
    base_url = api.base_url or _default_url(api, found)
    operations, skipped = [], list(found.skipped)
    for each in found.operations:
        server = each.server and documented_url(each.server, base_url)
        if not each.server or (server and same_origin(server, base_url)):
            operations.append(replace(each, server=server) if server else each)
        else:
            why = f"it is served from {each.server[:200]}, and an API has one host"
            skipped.append(Skipped(each.name, each.method, each.path, why))
    operations = [each for each in operations if each.name not in api.requests]
    operations += [by_hand(name, request) for name, request in api.requests.items()]
    return Catalogue(found.title, base_url, operations, skipped)


def _default_url(api: Api, found: Description) -> str:
    source = api.openapi or ""
    if (url := documented_url(found.server, source)) is None:
        raise DocumentError("The document does not say where the API is. Give base_url.")
    # Whoever can change a document on the web must not choose where the credentials go.
    if api.credential_texts and is_url(source) and not same_origin(url, source):
        raise DocumentError(f"The document sends calls to {url}. To agree, give that as base_url.")
    return url


def fetch_document(
    url: str, rules: AddressRules, api: Api | None = None, secrets: Mapping[str, str] | None = None
) -> bytes:
    """Raises DocumentError. If the API's own host wants credentials for it, it gets them."""
    request = Request("GET", url, {"Accept": "application/json, application/yaml, */*;q=0.5"})

    async def fetch() -> Answer:
        answer = await send(request, rules, _FETCH_SECONDS, MAX_DOCUMENT_BYTES)
        if api and answer.status in (401, 403, 404) and same_origin(url, api.base_url or url):
            client, references = ApiClient(api, url, {}, rules), References(secrets or {})
            return await client.send(request, references, Masker(), MAX_DOCUMENT_BYTES)
        return answer

    try:
        # The caller's thread may already be running a loop.
        with ThreadPoolExecutor(1) as thread:
            answer = thread.submit(asyncio.run, fetch()).result()
    except ToolError as error:
        raise DocumentError(f"The document cannot be fetched. {error}") from None
    if answer.status != 200:
        raise DocumentError(f"The document cannot be fetched. Its URL gave HTTP {answer.status}.")
    if answer.content is None:
        raise DocumentError(f"The document is larger than {MAX_DOCUMENT_BYTES // 2**20} MB.")
    return answer.content
