import resource
import subprocess
import sys

import pytest

from agentserve import serve
from agentserve.config import StartError
from tests.servers import AGENTS


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ({}, "--workers 2 needs PostgreSQL"),
        ({"dev": True, "database_url": "postgresql:///unused"}, "need a single process"),
    ],
)
def test_workers_are_refused_on_sqlite_and_with_dev(tmp_path, flags, why):
    with pytest.raises(StartError, match=why):
        serve(AGENTS, state_root=tmp_path, workers=2, **flags)


def test_the_supervisor_imports_no_django_and_a_low_limit_on_open_files_is_raised():
    source = """
import resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 2048))
from agentserve import cli
from agentserve.server import listening, start
from agentserve.server.workers import supervisor
listening.allow_many_files()
print(resource.getrlimit(resource.RLIMIT_NOFILE)[0], {"django", "twisted"} & set(sys.modules))
"""
    if 0 < resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 2048:
        pytest.skip("The system allows too few open files.")

    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "2048 set()\n"
