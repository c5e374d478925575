from functools import partial
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def jobs_site(own_site):
    """Starts a server whose agent, `works`, logs and queues jobs."""
    return partial(own_site, HERE / "agents", {"PYTHONPATH": str(HERE.parents[1])})
