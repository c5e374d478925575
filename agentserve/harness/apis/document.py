"""Parses an OpenAPI document, and follows its local references."""

import json
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import yaml

from agentserve.harness.apis.yaml_values import read_yaml
from agentserve.text.text_files import NotTextError, decode_text

MAX_DOCUMENT_BYTES = 32 * 2**20

Json = dict[str, Any]


class DocumentError(ValueError):
    """Nothing in the document can be used. The message is a whole sentence."""


class Unusable(ValueError):
    """One operation cannot become a tool. The message says why, starting with "it" or "its"."""


@dataclass(frozen=True)
class Document:
    root: Json

    def resolved(self, part: Any) -> Any:
        """What a `$ref` stands for, with the keys beside it. Any other value stays as it is."""
        seen = set()
        while isinstance(part, dict) and isinstance(reference := part.get("$ref"), str):
            if reference in seen:
                raise Unusable(f"its reference {reference[:200]} leads back to itself")
            seen.add(reference)
            target = self._target(reference)
            beside = {key: value for key, value in part.items() if key != "$ref"}
            part = target | beside if beside and isinstance(target, dict) else target
        return part

    def _target(self, reference: str) -> Any:
        if not reference.startswith("#/"):
            raise Unusable(f"it refers to {reference[:200]}, which is outside the document")
        found: Any = self.root
        try:
            for step in unquote(reference[2:]).split("/"):
                key = step.replace("~1", "/").replace("~0", "~")
                found = found[int(key) if isinstance(found, list) else key]
        except (LookupError, TypeError, ValueError):
            raise Unusable(f"it refers to {reference[:200]}, which does not exist") from None
        return found


def parse(content: bytes) -> Document:
    if len(content) > MAX_DOCUMENT_BYTES:
        raise DocumentError(f"The document is larger than {MAX_DOCUMENT_BYTES // 2**20} MB.")
    try:
        text = decode_text(content, encoding=json.detect_encoding(content))
    except NotTextError as error:
        raise DocumentError(error.about("The document")) from None
    if text.lstrip().startswith("<"):
        raise DocumentError(
            "This is a web page. Give the OpenAPI document itself, in JSON or YAML."
        )
    root = _values(text)
    if isinstance(root, dict) and "swagger" in root:
        raise DocumentError("This is a Swagger 2.0 document. Convert it to OpenAPI 3 first.")
    if not (isinstance(root, dict) and str(root.get("openapi")).startswith("3")):
        raise DocumentError("This is not an OpenAPI 3 document: it has no `openapi: 3.x` line.")
    if not (isinstance(root.get("paths"), dict) and root["paths"]):
        raise DocumentError("The document has no `paths`, so it has no operation to call.")
    return Document(root)


def _values(text: str) -> Any:
    fault = ""
    if text.lstrip().startswith(("{", "[")):
        try:
            return json.loads(text, parse_constant=str)
        except (ValueError, RecursionError) as error:
            fault = f"JSON: {error}"
    try:
        return read_yaml(text)
    except (yaml.YAMLError, ValueError) as error:
        said = re.sub(r'\s+in "<[a-z ]+>",', " at", str(error))
        fault = fault or f"YAML: {' '.join(said.split())[:300]}"
    raise DocumentError(f"The document is not valid {fault}.")
