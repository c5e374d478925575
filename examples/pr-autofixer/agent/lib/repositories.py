"""The repositories that the agent may check out and push to."""

import os
from pathlib import Path

# Add yours, as in {"acme/shop": "https://github.com/acme/shop"}.
YOURS: dict[str, str] = {}

# For the evals, and for a first try in the playground.
SAMPLE = {"sample/till": str(Path(__file__).parents[2] / "fixtures" / "till.bundle")}
# A deployed agent may not name a repository on the server's disk.
if "AGENTSERVE_CONFINED" in os.environ:
    SAMPLE = {}

URLS = {name.lower(): url for name, url in (YOURS | SAMPLE).items()}
