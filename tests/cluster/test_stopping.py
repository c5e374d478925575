"""A node that is told to stop ends, whatever it was in the middle of."""

from tests.deployments.operator import INSTRUCTIONS, packed, tool
from tests.servers import eventually, ok


def test_a_node_that_is_stopped_while_it_loads_a_deployment_ends(own_site, tmp_path):
    loading, agents = tmp_path / "loading", tmp_path / "agents"
    agents.mkdir()
    source = f"""import pathlib, time
if "/cache/builds/" not in __file__:
    pathlib.Path({str(loading)!r}).touch()
    time.sleep(2)
"""
    site = own_site(agents)
    api = site.agent("", site.create_token("ops", "deploy", "unconfine"))
    archive = packed(INSTRUCTIONS | tool("slow", "0", source))
    ok(api.post("/deployments/slow/upload?confined=false", content=archive))
    eventually(loading.exists)

    site.server.process.terminate()
    assert site.server.process.wait(20) == 0
