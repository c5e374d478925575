"""Keeps a generation's manifest in its row, so that a server can load it without starting a host.

It is encrypted, because an import can put a secret's value in any setting.
"""

import hashlib
import json
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from agentserve import __version__
from agentserve.deployments.models import Generation
from agentserve.host.manifest import Manifest
from agentserve.host.parent.launching.launch import HostSpec
from agentserve.secrets.encryption import decrypt, encrypt
from agentserve.secrets.store import secret_store

# Raise it when a host would describe the same files in another way.
_FORMAT = 1


@dataclass
class _Record:
    inputs: str
    manifest: Manifest


@dataclass(frozen=True)
class StoredManifest:
    slug: str
    generation_id: int
    root: Path
    spec: HostSpec

    def read(self) -> Manifest:
        """Empty if there is none, it cannot be read, or an import might now give another."""
        row = Generation.objects.filter(id=self.generation_id)
        ciphertext = row.values_list("manifest", flat=True).first()
        if not (text := ciphertext and decrypt(ciphertext)):
            return {}
        try:
            record = _adapter().validate_json(text)
        except ValidationError:
            return {}
        return record.manifest if record.inputs == self._inputs(record.manifest) else {}

    def write(self, manifest: Manifest) -> None:
        text = _adapter().dump_json(_Record(self._inputs(manifest), manifest)).decode()
        Generation.objects.filter(id=self.generation_id).update(manifest=encrypt(text))

    def _inputs(self, manifest: Manifest) -> str:
        """A digest of what the imports depended on, beside the generation's own files."""
        env = {} if self.spec.confinement else self.spec.env
        read = {name: env.get(name) for each in manifest.values() for name in each.variables}
        secrets = dict(secret_store.for_agent(self.slug))
        inputs = [_FORMAT, __version__, self.spec.python, sys.version, str(self.root)]
        text = json.dumps([*inputs, read, secrets], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()


@cache
def _adapter() -> TypeAdapter[_Record]:
    return TypeAdapter(_Record)
