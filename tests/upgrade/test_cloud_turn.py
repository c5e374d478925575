"""The first release ran a cloud turn as a stored job, whose function no longer exists."""

from contextlib import closing

import pytest

from agentserve.harness.workspace.writes import write_files
from agentserve.testing import ScriptedModel
from tests.deployments.operator import Repository
from tests.servers import ServerProcess, data, eventually
from tests.upgrade import release

pytestmark = pytest.mark.timeout(300)

_TOOL = '''
import asyncio, os, pathlib
from agentserve import Context, tool

@tool(effect="read")
async def work(ctx: Context):
    """Wait for the upgrade, and read the checkout."""
    folder = pathlib.Path(os.environ["SHOP_DIR"])
    (folder / "working").touch()
    while not (folder / "gate-upgraded").exists():
        await asyncio.sleep(0.05)
    return (ctx.workspace / "app.py").read_text()
'''


def test_a_cloud_turn_whose_job_was_cut_off_finishes_and_leaves_no_job(databases, tmp_path):
    repository = Repository(tmp_path / "shop")
    repository.commit({"app.py": "price = 1"})
    settings = f'runtime = "cloud"\ncloud.repos = ["{repository.path}"]'
    files = {"instructions.md": "Work.", "agent.toml": settings, "tools/work.py": _TOOL}
    write_files(tmp_path.resolve() / "agents/coder/agent", files)
    flags = {"pools": ["default", "cloud"]}
    with ScriptedModel(respond=release.respond) as model:
        code = release.unpack(tmp_path / "release")
        env = model.env | databases.empty() | {"PYTHONPATH": str(code)}
        with closing(ServerProcess(tmp_path / "agents", tmp_path, env, flags)) as site:
            token = site.manage("create_token", "bot")
            chat = site.agent("coder", token).start("work {}")
            eventually((tmp_path / "working").exists, 120)
            site.kill()
            assert "agentserve.cloud.job.run_turn" in release.stored_functions(site)

            del site.env["PYTHONPATH"]
            site.open_gate("upgraded")
            site.start()
            events = chat.settle()

            assert [each["reason"] for each in data(events, "turn.resumed")] == ["crash"]
            assert data(events, "turn.completed")[0]["result"] == "Heard: price = 1"
            assert all(release.stored_functions(site).values())
