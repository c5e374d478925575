"""How `agent/otel.py` and the variables are read. Loading an agent sends nothing."""

import sys

import pytest

from agentserve.loader import LoadError, load
from agentserve.masking.maskers import mask

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
BASE = "https://collector.example"


@pytest.fixture
def loaded(tmp_path, monkeypatch):
    def loaded(arguments=None, dotenv="", **env):
        (tmp_path / "agent").mkdir(exist_ok=True)
        (tmp_path / "agent/instructions.md").write_text("Be brief.")
        (tmp_path / ".env").write_bytes(dotenv.encode())
        if arguments is not None:
            source = f"from agentserve import Telemetry\ntelemetry = Telemetry({arguments})"
            (tmp_path / "agent/otel.py").write_text(source)
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        return load(tmp_path, "demo")

    return loaded


@pytest.mark.parametrize(
    "env",
    [
        {},
        {ENDPOINT: ""},
        {"OTEL_SERVICE_NAME": "shop", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"},
        {ENDPOINT: BASE, "OTEL_SDK_DISABLED": "TRUE"},
        {ENDPOINT: BASE, "OTEL_TRACES_EXPORTER": "none", "OTEL_METRICS_EXPORTER": "none"},
    ],
)
def test_telemetry_is_off_without_a_word(loaded, env):
    project = loaded(**env)
    assert (project.telemetry, project.warnings) == (None, [])


def test_a_signals_own_variables_win_and_its_endpoint_is_taken_as_it_is(loaded):
    export = loaded(
        OTEL_EXPORTER_OTLP_ENDPOINT=f"{BASE}/otlp/",
        OTEL_EXPORTER_OTLP_HEADERS="X-Dataset=production,X-Api-Key=k3y-of%2Cthe=collector",
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{BASE}/spans",
        OTEL_EXPORTER_OTLP_TRACES_HEADERS="a=b",
    ).telemetry
    assert (export.traces.url, export.traces.headers) == (f"{BASE}/spans", (("a", "b"),))
    assert export.metrics.url == f"{BASE}/otlp/v1/metrics"
    assert dict(export.metrics.headers)["x-api-key"] == "k3y-of,the=collector"
    masked = mask("production k3y-of,the=collector")
    assert masked == "production [secret OTEL_EXPORTER_OTLP_HEADERS]"


def test_an_env_file_saved_on_windows_counts_and_what_it_cannot_set_is_named(loaded):
    project = loaded(dotenv=f"\ufeff{ENDPOINT}={BASE}\r\nOTEL_TRACES_SAMPLER=always_off\r\n")
    assert project.telemetry.traces.url == f"{BASE}/v1/traces"
    assert list(map(str, project.warnings)) == [
        "OTEL_TRACES_SAMPLER: ignored in .env: set it in the server's own environment"
    ]


@pytest.mark.parametrize(
    ("arguments", "value", "sent"),
    [
        (None, "", False),
        (None, "NO_CONTENT", False),
        (None, "EVENT_ONLY", False),
        (None, "True", True),
        (None, "SPAN_ONLY", True),
        ("", "true", True),
        ("capture_content=False", "true", False),
    ],
)
def test_text_is_sent_only_on_opt_in(loaded, arguments, value, sent):
    env = {ENDPOINT: BASE, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": value}
    assert loaded(arguments, **env).telemetry.content is sent


@pytest.mark.parametrize(
    ("name", "value", "cure"),
    [
        (ENDPOINT, "collector.example:4318", "must start with http://"),
        (ENDPOINT, "https://me:hunter2hunter2@collector.example", "send that in a header"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "must be http/protobuf"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "must be otlp or none"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization: hunter2hunter2", "name=value"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=b%0D%0AHost: c", "one line of ASCII"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team", "name=value"),
    ],
)
def test_a_bad_variable_turns_telemetry_off_and_leaves_the_agent_up(loaded, name, value, cure):
    project = loaded(**{ENDPOINT: BASE, name: value})
    [warning] = project.warnings
    assert project.telemetry is None
    assert warning.file == name and cure in warning.message and "hunter2" not in warning.message


def test_a_credential_in_a_header_that_is_not_well_formed_is_masked(loaded):
    loaded(f"endpoint='{BASE}'", OTEL_EXPORTER_OTLP_HEADERS="Authorization: Bearer mistyped-key")
    assert mask("mistyped-key") == "[secret OTEL_EXPORTER_OTLP_HEADERS]"


@pytest.mark.parametrize(("arguments", "env"), [("", {}), (None, {"OTEL_TRACES_EXPORTER": "otlp"})])
def test_there_is_no_default_endpoint(loaded, arguments, env):
    project = loaded(arguments, **env)
    assert project.telemetry is None and [each.file for each in project.warnings] == [ENDPOINT]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (f"endpont='{BASE}'", "agent/otel.py:2: .*did you mean 'endpoint'"),
        (f"endpoint='{BASE}/v1/traces'", "leave out /v1/traces"),
        ("sample_ratio=10", "sample_ratio"),
        ("headers={'X-Key': '${KEY}'}", "add KEY to `secrets`"),
        (").model_dump(", "must define `telemetry = Telemetry"),
    ],
)
def test_a_mistake_in_otel_py_is_named(loaded, arguments, problem):
    with pytest.raises(LoadError, match=problem):
        loaded(arguments)


def test_the_cure_for_a_missing_extra_is_named(loaded, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk", None)
    project = loaded(f"endpoint='{BASE}'")
    [warning] = project.warnings
    assert project.telemetry is None and "pip install '.[otel]'" in warning.message
