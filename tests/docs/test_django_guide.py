"""Follows the Django guide up to its deploy, with this environment in place of a new one."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from agentserve.testing import ScriptedModel, call, say
from tests.cli.shell import environment
from tests.docs.code_blocks import ROOT, blocks

# What needs a package index, a browser or another server. tests/host/django_project covers those.
LEFT_OUT = re.compile("pip install|agentserve (dev|deploy|secrets)|--prod")


def test_the_guide_ends_with_a_cancelled_order_and_a_passing_unit_test(tmp_path):
    folder, printed = tmp_path, {}
    steps = (call("cancel_order", number=1), call("find_order", number=1), say("Cancelled."))

    with ScriptedModel(*steps) as model:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
        env = environment(model.env | {"PATH": path, "AGENTSERVE_MODEL": "chat:scripted"})
        for block in blocks(ROOT / "docs/tutorials/django-shop.md"):
            if block.language == "python":
                name, at_the_end = re.match(r"# (\S+\.py)(, at the end)?\n", block.text).groups()
                with (folder / name).open("a" if at_the_end else "w") as file:
                    file.write(block.text)
                continue
            for line in block.text.splitlines():
                if "-m venv" in line:
                    (folder / ".venv").symlink_to(sys.prefix)
                if LEFT_OUT.search(line):
                    continue
                command = ["bash", "-ec", line]
                done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
                assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
                printed[" ".join(line.split()[:2])] = done
                if moved := re.search(r"&& cd (\S+)", line):
                    folder /= moved[1]

    assert printed["agentserve validate"].stdout == "support: ok\n"
    assert "Teapot" in printed["agentserve call"].stdout
    assert json.loads(model.requests[2].messages[-1]["text"])["cancelled"] is True
    assert "Ran 1 test" in printed["(cd .."].stderr
