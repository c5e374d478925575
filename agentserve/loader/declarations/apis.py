"""Finds an agent's REST APIs, one for each settings file in `apis/`, and makes their tools."""

import hashlib
import os
import posixpath
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from agentserve.agent_files import readers
from agentserve.agent_files.readers import Declarations
from agentserve.agent_files.snapshot import Snapshot
from agentserve.config import get_config
from agentserve.harness.sandbox.confinement import CONFINED_VARIABLE
from agentserve.loader.declarations.config import read_toml
from agentserve.masking.maskers import register_env
from agentserve.sdk.agent import Agent
from agentserve.sdk.apis import Api, is_url
from agentserve.sdk.connections import CONNECTION_NAME, NAME_RULE
from agentserve.sdk.context_parts.secrets import Secrets
from agentserve.sdk.tools.decorator import Tool

# The rest of `harness.apis` is imported where it is used, since most agents have no API.
if TYPE_CHECKING:
    from agentserve.harness.apis.addresses import AddressRules

FOLDER = "agent/apis/"
_SETTINGS = (".py", ".toml")
_MOST_WARNINGS = 10


def load_apis(
    code: Declarations,
    agent: Agent,
    env: Mapping[str, str],
    unstored: Mapping[str, str],
    taken: set[str],
) -> tuple[dict[str, Api], dict[str, Tool]]:
    """`taken` has the names of the agent's other tools and of its MCP connections."""
    snapshot, report = code.snapshot, code.snapshot.report
    apis: dict[str, Api] = {}
    tools: dict[str, Tool] = {}
    entries = snapshot.children(FOLDER)
    if entries and not any(entry.endswith(_SETTINGS) for entry in entries):
        advice = 'add a file such as shop.toml, with openapi = "shop.json"'
        report.warn(FOLDER, None, f"ignored: a document alone is no API; {advice}")
    for file in (FOLDER + entry for entry in entries if entry.endswith(_SETTINGS)):
        name = PurePosixPath(file).stem
        if not CONNECTION_NAME.fullmatch(name):
            report.error(file, None, f"the file's name is the API's: {NAME_RULE}")
        elif name in apis or name in taken:
            report.error(file, None, "another API, connection or tool has this name; rename one")
        elif api := _read(code, file):
            apis[name] = api
            register_env(unstored, api.secret_names)
            secrets = Secrets(api.secret_names, env)
            for secret in (each for each in api.secret_names if each not in secrets):
                report.warn(file, None, f"the secret {secret} is not set, so calls will fail")
            if CONFINED_VARIABLE not in os.environ:  # Confined evals only read the agent.
                made = _tools(snapshot, file, api, agent, secrets, taken | tools.keys())
                tools |= {tool.name: tool for tool in made}
    return apis, tools


def _read(code: Declarations, file: str) -> Api | None:
    if file.endswith(".toml"):
        return read_toml(code.snapshot, file, Api)
    return code.read(file, readers.API)


def _tools(
    snapshot: Snapshot, file: str, api: Api, agent: Agent, secrets: Secrets, taken: set[str]
) -> list[Tool]:
    from agentserve.harness.apis.addresses import AddressRules
    from agentserve.harness.apis.catalogue import catalogue_of
    from agentserve.harness.apis.document import DocumentError
    from agentserve.harness.apis.operations import plain_name
    from agentserve.harness.apis.tools import ApiTools
    from agentserve.harness.sandbox.egress import EgressError, check_url

    report, rules = snapshot.report, AddressRules(api.private_hosts, agent.egress_domains)
    try:
        catalogue = catalogue_of(api, _document(snapshot, file, api, rules, secrets))
        for url in (catalogue.base_url, *([api.oauth.token_url] if api.oauth else [])):
            check_url(url, agent.egress_domains)
    except (DocumentError, EgressError) as error:
        report.error(file, None, str(error))
        return []
    made = ApiTools(PurePosixPath(file).stem, api, catalogue, secrets, rules)
    for fault in made.faults():
        report.error(file, None, fault)
    wanted = [plain_name(entry) for entry in (["*"] if api.tools is None else api.tools)]
    skipped = [
        f"{each.name} ({each.method} {each.path}) is skipped, because {each.reason}"
        for each in catalogue.skipped
        if any(fnmatchcase(each.name, entry) for entry in wanted)
    ]
    if (more := len(skipped) - _MOST_WARNINGS) > 0:
        skipped[_MOST_WARNINGS:] = [f"{more} more are skipped; name one in `tools` to see why"]
    for warning in (*skipped, *made.rules.warnings):
        report.warn(file, None, warning)
    return made.tools(taken)


def _document(
    snapshot: Snapshot, file: str, api: Api, rules: "AddressRules", secrets: Secrets
) -> bytes | None:
    from agentserve.harness.apis.catalogue import description_of, fetch_document
    from agentserve.harness.apis.document import MAX_DOCUMENT_BYTES, DocumentError

    if not api.openapi:
        return None
    if not is_url(api.openapi):
        if (name := posixpath.normpath(FOLDER + api.openapi)) not in snapshot.files:
            raise DocumentError(f"openapi: there is no file {api.openapi!r} beside this one")
        with snapshot.path(name).open("rb") as opened:
            return opened.read(MAX_DOCUMENT_BYTES + 1)
    # The last good copy lets a server start while the document's host is down. It is filed under
    # the agent's folder too, because another agent may have no right to the document.
    state, key = get_config().state, f"{snapshot.path(file)} {api.openapi}"
    copy = state / "cache" / "apis" / hashlib.sha256(os.fsencode(key)).hexdigest()
    try:
        description_of(content := fetch_document(api.openapi, rules, api, secrets))
    except DocumentError as error:
        if not copy.is_file():
            raise
        snapshot.report.warn(file, None, f"{error} The copy from an earlier load is used.")
        return copy.read_bytes()
    with suppress(OSError):
        if state.is_dir():
            copy.parent.mkdir(parents=True, exist_ok=True)
            (partial := copy.with_suffix(f".{os.getpid()}")).write_bytes(content)
            partial.replace(copy)
    return content
