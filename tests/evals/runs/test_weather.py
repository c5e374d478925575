"""One break in the example's tool, and the three places that each have to catch it."""

import re
import shutil

from agentserve.testing import call, say
from tests.cli.shell import agentserve, printed
from tests.examples.test_weather import WEATHER
from tests.servers import ok


def convert(request):
    """A model that hands a question's number to the tool, and repeats what the tool says."""
    last = request.messages[-1]
    if last["role"] == "tool":
        return say(last["text"])
    degrees = float(re.search(r"-?[\d.]+", last["text"])[0])
    unit = re.findall("celsius|fahrenheit", last["text"].lower())[-1]
    return call("convert_temperature", degrees=degrees, to=unit)


def test_eval_compare_and_the_gate_each_catch_a_broken_tool(operator, model, monkeypatch, tmp_path):
    monkeypatch.setattr(model, "respond", convert)
    folder = shutil.copytree(WEATHER, tmp_path / "weather", ignore=shutil.ignore_patterns(".*"))
    server = ["--url", operator.site.url, "--bearer-token", operator.own_token]
    weather = operator.site.agent("weather", operator.own_token)
    assert "The smoke evals passed" in agentserve("deploy", "--gate", *server, cwd=folder).stderr
    baseline = ok(weather.get("/evals/runs/latest"))["id"]

    tool = folder / "agent/tools/convert_temperature.py"
    tool.write_text(tool.read_text().replace("9 / 5 + 32", "9 / 5 + 23"))

    local = ["--tag", "smoke", "--json", "--state-root", operator.site.state_root]
    env = model.env | {"AGENTSERVE_MODEL": "chat:scripted"}
    broken = printed(agentserve("eval", *local, cwd=folder, env=env, code=1))
    failed = [case["id"] for case in broken["results"] if not case["ok"]]
    assert failed and broken["passed"]

    pair = [baseline, broken["runId"], "--slug", "weather"]
    compared = agentserve("eval", "compare", *pair, *server, code=1).stdout
    assert re.search(rf"{failed[0]} +1/1 → 0/1 .* broke", compared)
    assert compared.endswith(f"Regression in {', '.join(failed)}.\n")

    refused = agentserve("deploy", *server, cwd=folder, code=1).stderr
    assert f"FAIL {failed[0]}: " in refused and "Generation 1 is still the active one" in refused
    answer = weather.call("convert_temperature", {"degrees": 20, "to": "fahrenheit"})
    assert ok(answer)["result"] == "20 °C is 68.0 °F"
