"""What the concierge's own evals cannot show, since they run with no peer."""

import re

import httpx

import agentserve
from agentserve.cli.project import scaffold, templates
from agentserve.testing import ScriptedModel, call, say

TOKEN = "a-token-for-this-test-alone"


def respond(request):
    last = request.messages[-1]
    if last["role"] == "tool":
        return say(last["text"])
    if "convert_temperature" in request.tools:
        return call("convert_temperature", degrees=20, to="fahrenheit")
    return call("weather__send_message", message="What is 20 °C in Fahrenheit?")


def ask(server, slug):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with httpx.Client(base_url=f"{server.url}/{slug}/v1", headers=headers, timeout=60) as http:
        started = http.post("/session", json={"message": "Is 20 °C warm?"}).raise_for_status()
        session = f"/session/{started.json()['sessionId']}"
        http.get(f"{session}/stream", params={"until": "idle"}).raise_for_status()
        events = http.get(f"{session}/events", params={"format": "json"}).json()["events"]
    [reply] = [event["data"]["result"] for event in events if event["type"] == "turn.completed"]
    return reply


def test_it_reaches_its_peer_on_one_server_and_by_the_readmes_url_from_another(tmp_path, databases):
    files = templates.files("concierge")
    scaffold.write(tmp_path / "near/desk", files)
    scaffold.write(tmp_path / "near/weather", templates.files("weather"))
    databases.copy_sqlite(tmp_path / "near/.agentserve")
    with ScriptedModel(respond=respond) as model:
        env = model.env | {"AGENTSERVE_MODEL": "chat:scripted", "DATABASE_URL": None}
        with agentserve.serve(tmp_path / "near", env=env, bearer_token=TOKEN) as near:
            assert ask(near, "desk") == "20 °C is 68.0 °F"

            [remote] = re.findall(rb"```python\n(.*?)```", files["README.md"], re.DOTALL)
            secrets = b'secrets=["WEATHER_TOKEN"], tools=[]'
            files |= {
                "agent/mcp_connections/weather.py": remote.replace(
                    b"https://agents.example.com", near.url.encode()
                ),
                "agent/agent.py": files["agent/agent.py"].replace(b"tools=[]", secrets),
                ".env": f"WEATHER_TOKEN={TOKEN}".encode(),
            }
            scaffold.write(tmp_path / "far", files)
            databases.copy_sqlite(tmp_path / "far/.agentserve")
            with agentserve.serve(tmp_path / "far", env=env, bearer_token=TOKEN) as far:
                assert "68.0" in ask(far, "far")
