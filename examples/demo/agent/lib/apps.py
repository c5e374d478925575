"""The apps that the agent can show. A pull request has no say in these settings."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class App:
    url: str
    """Its Git repository."""
    start: str
    """A bash command that serves the app on 127.0.0.1, at the port in $PORT."""


# Add yours, by their names on GitHub:
# {"acme/shop": App("https://github.com/acme/shop", "python3 manage.py runserver $PORT")}
YOURS: dict[str, App] = {}

# For the evals, and for a first try in the playground.
SAMPLE = "sample/basket"
_BUNDLE = Path(__file__).parents[2] / "fixtures" / "basket.bundle"

APPS = {name.lower(): app for name, app in YOURS.items()}
# A deployed agent may not name a repository on the server's disk.
if "AGENTSERVE_CONFINED" not in os.environ:
    APPS[SAMPLE] = App(str(_BUNDLE), "python3 app.py")

# Chromium's name on the sandbox's PATH, or its path under /usr. The first that is there is used.
# Debian's own launcher needs files in /etc, which the sandbox does not have.
CHROMIUM = ["/usr/lib/chromium/chromium", "chromium", "chromium-browser", "chrome"]


def checkout_name(repository: str) -> str:
    """With the owner, since two owners may each have a repository called `web`."""
    return repository.lower().replace("/", "-")
