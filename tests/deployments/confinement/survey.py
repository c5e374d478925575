"""Code for a tool, an eval, a build script or an MCP command that says what it can see."""

import os

from tests.deployments.confinement.conftest import SERVERS_OWN


def survey(paths):
    """The source of `survey()`, which lists the paths and the server's variables that it finds."""
    assert all(map(os.path.exists, paths))
    # Reversed, so that neither the code nor a masked result can pass for the value.
    hidden = {name: value[::-1] for name, value in SERVERS_OWN.items()}
    return f"""
import glob, os

def survey():
    texts = [repr(dict(os.environ))]
    for name in glob.glob("/proc/[0-9]*/environ") + glob.glob("/proc/[0-9]*/cmdline"):
        try:
            texts.append(open(name, errors="replace").read())
        except OSError:
            pass
    variables = [name for name, value in {hidden!r}.items() if value[::-1] in "".join(texts)]
    return [path for path in {paths!r} if os.path.exists(path)] + variables
"""
