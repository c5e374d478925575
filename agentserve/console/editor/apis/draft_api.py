"""An API in a draft: the same settings file and document that an agent's folder would have."""

import tomllib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

import tomli_w
from django.http import Http404
from pydantic import ValidationError

from agentserve.deployments.drafts import contents, files
from agentserve.deployments.models import Draft
from agentserve.harness.apis.addresses import AddressRules
from agentserve.harness.apis.catalogue import Catalogue, catalogue_of
from agentserve.harness.apis.tools import ApiTools
from agentserve.loader.declarations.apis import FOLDER
from agentserve.sdk.apis import Api
from agentserve.sdk.context_parts.secrets import Secrets
from agentserve.secrets.store import secret_store
from agentserve.text.error_hints import explain
from agentserve.web.errors import Refusal

Settings = dict[str, Any]


def names_in(draft: Draft) -> list[str]:
    own = (path for path in draft.files if path.startswith(FOLDER) and path.endswith(".toml"))
    return sorted(PurePosixPath(path).stem for path in own)


@dataclass(frozen=True)
class DraftApi:
    slug: str
    name: str
    settings: Settings
    document: bytes | None = field(default=None, repr=False)
    digest: str = ""
    """That of the settings file which a change is based on. A new API has none."""

    @classmethod
    def find(cls, draft: Draft, slug: str, name: str) -> "DraftApi":
        if not (digest := draft.files.get(f"{FOLDER}{name}.toml")):
            raise Http404
        settings = tomllib.loads(contents.read(draft.deployment_id, digest).decode())
        stored = draft.files.get(FOLDER + settings.get("openapi", ""))
        document = contents.read(draft.deployment_id, stored) if stored else None
        return cls(slug, name, settings, document, digest)

    @cached_property
    def api(self) -> Api:
        return Api.model_validate(self.settings)

    @cached_property
    def catalogue(self) -> Catalogue:
        return catalogue_of(self.api, self.document)

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets(self.api.secret_names, secret_store.for_agent(self.slug))

    @cached_property
    def tools(self) -> ApiTools:
        rules = AddressRules(self.api.private_hosts)
        return ApiTools(self.name, self.api, self.catalogue, self.secrets, rules)

    def save(self, actor: str) -> None:
        """What would not load is refused, so that a draft can always be published."""
        try:
            faults = self.tools.faults()
        except ValidationError as invalid:
            faults = [explain(invalid.errors()[0])]
        if faults:
            raise Refusal("invalid_request", faults[0])
        put = {self._path: tomli_w.dumps(self.settings).encode()}
        if self.document is not None:
            put[FOLDER + self.settings["openapi"]] = self.document
        files.change_files(self.slug, actor, put, self._documents, {self._path: self.digest})

    def remove(self, actor: str) -> None:
        """Its secret stays, because the live agent or a rollback may need it."""
        files.change_files(self.slug, actor, remove=[self._path, *self._documents])

    def document_name(self, content: bytes) -> str:
        is_json = content[:200].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{")
        return f"{self.name}.openapi.{'json' if is_json else 'yaml'}"

    @property
    def _path(self) -> str:
        return f"{FOLDER}{self.name}.toml"

    @property
    def _documents(self) -> list[str]:
        return [f"{FOLDER}{self.name}.openapi.{kind}" for kind in ("json", "yaml")]
