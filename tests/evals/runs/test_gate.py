"""The deploy gate, and the header by which it reaches a generation that is not live."""

from tests.deployments.operator import INSTRUCTIONS, failure, live, make_wheel, packed, tool
from tests.deployments.traffic import reply
from tests.evals.runs.agents import case, greeter
from tests.servers import data, error_of, ok

CHANNEL = """\
from agentserve import Channel

channel = Channel()


@channel.post("/knock")
async def knock(ctx):
    await ctx.send("greet", principal="visitor")
"""


def gated(operator, slug, files):
    return operator.deploy(slug, "upload", content=packed(files), params={"gate": True})


def test_only_a_generation_that_passes_goes_live_and_any_can_be_addressed(
    operator, tool_calling_model
):
    first = live(gated(operator, "door", greeter("hello")))
    assert first["gate"] == "passed" and "1 of 1 passed" in first["log"]

    # The setting lasts, and a stopped agent is examined too.
    ok(operator.api.post("/deployments/door/stop"))
    second = operator.upload("door", greeter("go away") | {"agent/channels/porch.py": CHANNEL})
    assert "smoke eval greets failed" in failure(second) and "go away" in second["error"]
    ok(operator.api.post("/deployments/door/start"))
    assert operator.call("door", "greet") == "hello"
    back = operator.api.post("/deployments/door/rollback", json={"to": 2})
    assert error_of(back) == (409, "conflict")

    def aimed(number, token=operator.own_token, **headers):
        return operator.site.agent("door", token, **{"X-Agent-Generation": str(number)}, **headers)

    assert ok(aimed(2).call("greet"))["result"] == "go away"
    chat = aimed(2).start("greet")
    assert reply(chat) == reply(chat.send("greet")) == "go away"
    chat.agent = operator.site.agent("door", operator.own_token)
    assert reply(chat.send("greet")) == "hello"
    assert [each["generation"] for each in data(chat.events(), "turn.started")] == ["2", "2", "1"]

    assert error_of(aimed(2).post("/channels/porch/knock")) == (400, "invalid_request")
    knocked = aimed(2, **{"X-Agent-Eval": "dry"}).post("/channels/porch/knock")
    chat.path = f"/session/{knocked.json()['sessionIds'][0]}"
    assert reply(chat) == "go away"

    assert error_of(aimed(2, operator.tokens["door"]).call("greet")) == (403, "forbidden")
    assert error_of(aimed(9).call("greet")) == (404, "not_found")
    assert error_of(aimed("two").call("greet")) == (400, "invalid_request")

    saved = ok(chat.post("/eval"))
    assert not saved["written"] and 'await t.send("greet")' in saved["source"]


def test_a_gate_with_no_smoke_evals_says_so(operator):
    error = failure(gated(operator, "bare", INSTRUCTIONS | case("other", "assert True")))
    assert "no eval has the tag smoke" in error
    assert operator.state("bare")["status"] == "failed"
    assert ok(operator.api.put("/deployments/bare/gate", json={"enabled": False}))["gate"] is False
    trail = [entry["action"] for entry in ok(operator.api.get("/audit?agent=bare"))["entries"]]
    assert [each for each in trail if "gate" in each] == ["gate.off", "gate.fail", "gate.on"]


def test_a_generation_that_changes_a_package_is_examined_with_the_new_version(
    operator, tool_calling_model
):
    def edition(version):
        make_wheel(operator.wheels, "hinge", version)
        word = tool("greet", "'hello' if hinge.VERSION == '2.0' else 'creak'", "import hinge")
        return greeter("") | word | {"requirements.txt": f"hinge=={version}"}

    live(operator.upload("hinged", edition("1.0")))
    second = gated(operator, "hinged", edition("2.0"))
    assert second["gate"] == "passed", second["log"]
    assert second["active"] and operator.call("hinged", "greet") == "hello"
    assert "creak" in failure(gated(operator, "hinged", edition("3.0")))
    aimed = operator.site.agent("hinged", operator.own_token, **{"X-Agent-Generation": "1"})
    assert ok(aimed.call("greet"))["result"] == "creak"
    assert operator.call("hinged", "greet") == "hello"


def test_evals_get_the_generations_packages_even_those_named_like_the_servers(
    operator, tool_calling_model
):
    names = ["evals", "sessions", "channels_app", "django"]
    for name in names:
        make_wheel(operator.wheels, name, "0.7")
    imports, versions = f"import {', '.join(names)}", f"[m.VERSION for m in ({', '.join(names)})]"
    checks = f"assert {versions} == ['0.7'] * 4", 'await t.send("versions")'
    checks += ("t.called_tool('versions', output=['0.7'] * 4)",)
    files = INSTRUCTIONS | tool("versions", versions, imports)
    files |= case("names", imports, *checks, options='tags=["smoke"]')
    files |= {"requirements.txt": "".join(f"{name}==0.7\n" for name in names)}

    assert "1 of 1 passed" in live(gated(operator, "namesake", files))["log"]
