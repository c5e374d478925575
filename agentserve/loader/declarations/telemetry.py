"""Works out an agent's telemetry from `agent/otel.py` and the `OTEL_*` variables.

A variable that cannot be followed is a warning and never an error: platforms set these for every
process, and an agent must not go down for the sake of its traces.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Self
from urllib.parse import unquote

from agentserve.agent_files import readers
from agentserve.agent_files.problems import ProblemReport
from agentserve.agent_files.readers import Declarations
from agentserve.masking import maskers
from agentserve.sdk.agent import Agent
from agentserve.sdk.connections import SECRET_REFERENCE, check_headers, check_url
from agentserve.sdk.environment import Environment
from agentserve.sdk.telemetry import Telemetry

FILE = "agent/otel.py"

_ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CONTENT_ON = ("true", "span_only", "span_and_event")
# The SDK reads all other variables itself, and sees only the process's environment.
_READ_HERE = re.compile(
    rf"{_CONTENT}|OTEL_(SDK_DISABLED|SERVICE_NAME|RESOURCE_ATTRIBUTES|(TRACES|METRICS)_EXPORTER"
    r"|EXPORTER_OTLP_(TRACES_|METRICS_)?(ENDPOINT|HEADERS|PROTOCOL))"
)
# Other headers name a tenant or a data set, in words that must stay readable in a conversation.
_CREDENTIAL = re.compile("auth|key|token|secret|password|team|dsn")
_NEEDS_EXTRA = (
    "nothing is sent, because telemetry needs the `otel` extra: "
    "run `pip install '.[otel]'` in a clone of agentserve"
)

Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Collector:
    url: str = field(repr=False)
    headers: Pairs = field(repr=False)

    def filled(self, secrets: Mapping[str, str]) -> Self:
        def fill(value: str) -> str:
            return SECRET_REFERENCE.sub(lambda name: secrets.get(name[1], "").strip(), value)

        return replace(self, headers=tuple((name, fill(value)) for name, value in self.headers))


@dataclass(frozen=True, slots=True)
class Export:
    """What is sent, and where. Agents with equal ones share their exporters."""

    traces: Collector | None
    metrics: Collector | None
    resource: Pairs
    content: bool
    sample_ratio: float | None

    def filled(self, secrets: Mapping[str, str]) -> Self:
        traces, metrics = (each and each.filled(secrets) for each in (self.traces, self.metrics))
        return replace(self, traces=traces, metrics=metrics)


class _Unusable(Exception):
    """Its arguments are a variable's name and what is wrong with it."""


def load_telemetry(code: Declarations, agent: Agent, env: Mapping[str, str]) -> Export | None:
    snapshot, report = code.snapshot, code.snapshot.report
    declared = FILE in snapshot.files
    if snapshot.lineage:
        if declared:
            report.warn(FILE, None, "ignored: a subagent has the telemetry of the top agent")
        return None
    own = _declared(code, agent) if declared else None
    withheld = Environment.of(env).withheld
    # A confined agent's own collector is sent nothing of the server's settings.
    if withheld is not None:
        names = ["OTEL_SDK_DISABLED"] if own and own.endpoint else list(withheld)
        env = Environment.of(env).for_server(names)
    variables = {name: env[name].strip() for name in env if name.startswith("OTEL_")}
    _mask_credentials(variables)
    if (declared and not own) or not (own or variables):
        return None
    if variables.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    try:
        export = _export(own or Telemetry(), variables, declared=declared)
    except _Unusable as fault:
        report.warn(fault.args[0], None, f"no telemetry is sent: {fault.args[1]}")
        return None
    if export and not _extra_is_installed():
        report.warn(FILE if declared else _ENDPOINT, None, _NEEDS_EXTRA)
        return None
    if export:
        _warn_of_unread(variables, report)
    return export


def header_names(signal: str, env: Mapping[str, str]) -> list[str]:
    """The headers that the variables give to `TRACES` or `METRICS`, well-formed or not."""
    entries = env.get(_variable(env, signal, "HEADERS"), "").split(",")
    return [unquote(entry.partition("=")[0]).strip().lower() for entry in entries if "=" in entry]


def _mask_credentials(variables: Mapping[str, str]) -> None:
    """A header that is not well-formed too, since the SDK quotes such a one in the log."""
    for variable in (name for name in variables if name.endswith("_HEADERS")):
        for entry in variables[variable].split(","):
            named = re.match(r"([\w-]+)[=: ](.+)", unquote(entry).strip())
            if named and _CREDENTIAL.search(named[1].lower()):
                maskers.current().register(variable, named[2].rpartition(" ")[2])


def _declared(code: Declarations, agent: Agent) -> Telemetry | None:
    own, report = code.read(FILE, readers.TELEMETRY), code.snapshot.report
    if own is None:
        return None
    for name in SECRET_REFERENCE.findall(" ".join(own.headers.values())):
        if name not in agent.secrets:
            report.error(FILE, None, f"add {name} to `secrets` in agent.py or agent.toml")
    return own


def _export(own: Telemetry, env: Mapping[str, str], *, declared: bool) -> Export | None:
    traces = _collector("TRACES", own, env) if own.traces else None
    metrics = _collector("METRICS", own, env) if own.metrics else None
    if not (traces or metrics):
        choices = [env.get(f"OTEL_{signal}_EXPORTER", "") for signal in ("TRACES", "METRICS")]
        wanted = (declared and "none" not in choices) or "otlp" in choices
        if wanted and (own.traces or own.metrics):
            raise _Unusable(_ENDPOINT, f"set it, or give an endpoint in {FILE}")
        return None
    resource = {"service.name": "agentserve"} | _pairs("OTEL_RESOURCE_ATTRIBUTES", env)
    if name := own.service_name or env.get("OTEL_SERVICE_NAME"):
        resource["service.name"] = name
    content = own.capture_content
    if content is None:
        content = env.get(_CONTENT, "").lower() in _CONTENT_ON
    resource |= own.resource_attributes
    return Export(traces, metrics, tuple(sorted(resource.items())), content, own.sample_ratio)


def _collector(signal: str, own: Telemetry, env: Mapping[str, str]) -> Collector | None:
    path, headers = f"/v1/{signal.lower()}", {k.lower(): v for k, v in own.headers.items()}
    # The variables describe another collector, whose credentials this one must not be sent.
    if own.endpoint:
        return Collector(own.endpoint.rstrip("/") + path, tuple(headers.items()))
    exporter, endpoint = f"OTEL_{signal}_EXPORTER", _variable(env, signal, "ENDPOINT")
    chosen = [each.strip() for each in (env.get(exporter) or "otlp").lower().split(",")]
    if "none" in chosen or not env.get(endpoint):
        return None
    if "otlp" not in chosen:
        raise _Unusable(exporter, "it must be otlp or none")
    protocol = _variable(env, signal, "PROTOCOL")
    if env.get(protocol, "").lower() not in ("", "http/protobuf"):
        raise _Unusable(protocol, "it must be http/protobuf, which collectors take on port 4318")
    try:
        url = check_url(env[endpoint])
    except ValueError as error:
        raise _Unusable(endpoint, f"it {error}") from None
    headers = _headers(_variable(env, signal, "HEADERS"), env) | headers
    url = url.rstrip("/") + path if endpoint == _ENDPOINT else url
    return Collector(url, tuple(headers.items()))


def _variable(env: Mapping[str, str], signal: str, setting: str) -> str:
    """The name that counts: a signal's own if it is set, or else the one for all."""
    own = f"OTEL_EXPORTER_OTLP_{signal}_{setting}"
    return own if env.get(own) else f"OTEL_EXPORTER_OTLP_{setting}"


def _headers(variable: str, env: Mapping[str, str]) -> dict[str, str]:
    headers = {name.lower(): value for name, value in _pairs(variable, env).items()}
    try:
        return check_headers(headers)
    except ValueError as error:
        raise _Unusable(variable, str(error)) from None


def _pairs(variable: str, env: Mapping[str, str]) -> dict[str, str]:
    entries = [entry.partition("=") for entry in env.get(variable, "").split(",") if entry.strip()]
    if not all(name.strip() and equals for name, equals, _ in entries):
        raise _Unusable(variable, "write it as name=value,name=value")
    return {unquote(name).strip(): unquote(value).strip() for name, _, value in entries}


def _extra_is_installed() -> bool:
    try:
        return all(find_spec(f"opentelemetry.{m}") for m in ("sdk", "exporter.otlp.proto.http"))
    except ImportError:
        return False


def _warn_of_unread(variables: Mapping[str, str], report: ProblemReport) -> None:
    for name in sorted(variables.keys() - os.environ.keys()):
        if not _READ_HERE.fullmatch(name):
            report.warn(name, None, "ignored in .env: set it in the server's own environment")
