import asyncio
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from agentserve import Context, serve
from agentserve.harness.calls.execution import run_tool
from agentserve.loader import load
from agentserve.testing import ScriptedModel, say
from agentserve.testing import call as model_calls
from tests.cli.shell import agentserve, printed
from tests.servers import eventually

WEATHER = Path(__file__).parents[2] / "examples" / "weather"
ZURICH = {"name": "Zürich", "latitude": 47.37, "longitude": 8.55, "country": "Switzerland"}
CURRENT = {"temperature_2m": 18.5, "weather_code": 61, "wind_speed_10m": 7.2}


class OpenMeteo(BaseHTTPRequestHandler):
    """Like the service, it leaves out `results` when nothing matches."""

    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        status, body = 400, {"error": True, "reason": "Invalid request"}
        if url.path == "/v1/search":
            status, body = 200, {"results": [ZURICH]} if query["name"] == "Zürich" else {}
        elif url.path == "/v1/forecast" and (query["latitude"], query["longitude"]) == (
            "47.37",
            "8.55",
        ):
            status, body = 200, {"current": {k: CURRENT[k] for k in query["current"].split(",")}}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def service(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), OpenMeteo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("OPEN_METEO_URL", server.url)
        monkeypatch.delenv("OPEN_METEO_GEOCODING_URL", raising=False)
        yield server
        server.shutdown()


def call(name, **input):
    tool = load(WEATHER).tools[name]
    outcome = asyncio.run(run_tool(tool, tool.validate(input), Context(), max_output=1000))
    return outcome.status, outcome.output


def test_the_example_loads_without_warnings_and_with_task_as_its_one_built_in():
    project = load(WEATHER)
    assert set(project.tools) == {"convert_temperature", "get_weather", "set_report_city", "task"}
    assert project.warnings == []


def test_the_weather_is_that_of_the_place_found(service):
    assert call("get_weather", city="Zürich") == (
        "completed",
        {"place": "Zürich, Switzerland", "sky": "rain", "celsius": 18.5, "wind_kmh": 7.2},
    )


def test_an_unknown_city_is_said_plainly(service):
    status, output = call("get_weather", city="x&name=Zürich")
    assert status == "failed"
    assert output.startswith("No place is called 'x&name=Zürich'")


def test_a_refusal_by_the_service_is_said_plainly(service, monkeypatch):
    monkeypatch.setenv("OPEN_METEO_GEOCODING_URL", f"{service.url}/elsewhere")
    assert call("get_weather", city="Zürich") == (
        "failed",
        "The weather service answered with status 400.",
    )


def test_being_offline_is_said_plainly(service):
    service.shutdown()
    service.server_close()
    assert call("get_weather", city="Zürich") == (
        "failed",
        "The weather service cannot be reached.",
    )


def test_temperatures_convert_both_ways_offline():
    assert call("convert_temperature", degrees=20, to="fahrenheit")[1] == "20 °C is 68.0 °F"
    assert call("convert_temperature", degrees=212, to="celsius")[1] == "212 °F is 100.0 °C"


def test_the_daily_report_waits_for_a_real_city_and_then_reaches_the_log(service, tmp_path):
    with ScriptedModel(model_calls("get_weather", city="Zürich"), say("Rain at 18.5 °C.")) as model:
        env = model.env | {"AGENTSERVE_MODEL": "chat:scripted", "DATABASE_URL": None}
        with serve(WEATHER, state_root=tmp_path, env=env, dev=True) as server:
            assert server.call_tool("set_report_city", {"city": "Nowhere"})["isError"]
            assert server.dispatch_schedule("daily_report")["status"] == "skipped"

            assert not server.call_tool("set_report_city", {"city": "Zürich"})["isError"]
            server.dispatch_schedule("daily_report")

            eventually(lambda: "Daily report: Rain at 18.5 °C." in server.log, 20)
    assert model.requests[0].messages[0]["text"] == "What is the weather in Zürich?"


def test_the_evals_pass_by_replay_with_no_model_and_a_changed_prompt_is_drift(tmp_path):
    # If the local model were asked for, its folder would be made here, and not be filled.
    env = {"AGENTSERVE_CACHE_DIR": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
    folder = shutil.copytree(WEATHER, tmp_path / "weather", ignore=shutil.ignore_patterns(".*"))

    result = printed(agentserve("eval", "--replay", "--json", cwd=folder, env=env))

    assert (result["ok"], result["passed"]) == (True, 6)
    assert "74.7" in result["results"][1]["attempts"][0]["reply"]
    assert not (tmp_path / "cache").exists()

    instructions = folder / "agent/instructions.md"
    instructions.write_text(instructions.read_text().replace("brief, friendly", "wordy"))
    report = agentserve("eval", "--replay", "--tag", "smoke", cwd=folder, env=env, code=1).stdout
    assert "- instructions: You are a brief, friendly weather assistant." in report
    assert "+ instructions: You are a wordy weather assistant." in report
    assert "0 passed, 2 failed" in report
