"""A pytest plugin: a test whose need is unmet skips with the reason, and fails under --full."""

import shutil
from pathlib import Path

import pytest

from agentserve.harness.sandbox import bubblewrap
from tests.databases import POSTGRES_URL

NODE_MODULES = Path(__file__).parent / "node" / "node_modules"


def find_chromium():
    """The headless shell is the same engine, and opens a page with half of the work."""
    names = ("chromium-headless-shell", "chromium", "chromium-browser")
    return next(filter(None, map(shutil.which, names)), None)


def find_initdb():
    """Debian keeps PostgreSQL's server programs off PATH."""
    on_path = shutil.which("initdb")
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return Path(on_path).resolve() if on_path else max(installed, default=None)


def find_pgbouncer():
    """Debian keeps it off an ordinary user's PATH."""
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def pytest_addoption(parser):
    parser.addoption(
        "--full", action="store_true", help="run the slow tests too, and fail on any skip"
    )


def pytest_collection_modifyitems(config, items):
    slow = not config.getoption("--full")
    postgres = bool(POSTGRES_URL)
    no_sandbox = any(item.get_closest_marker("sandbox") for item in items) and bubblewrap.fault()
    needs = [
        ("sandbox", no_sandbox, f"runs commands: {no_sandbox}"),
        ("browser", not find_chromium(), "needs Chromium on PATH"),
        ("browser", slow, "drives a browser: use `make check` or --full"),
        ("node", not shutil.which("node"), "needs Node on PATH"),
        ("node", not NODE_MODULES.is_dir(), "needs the packages of `make node-packages`"),
        ("node", slow, "runs JavaScript packages: use `make check` or --full"),
        ("real_model", slow, "downloads and runs the real model: use `make check` or --full"),
        ("packaging", slow, "installs into a new environment: use `make check` or --full"),
        ("postgres", not postgres, "needs PostgreSQL: use `make check` or set DATABASE_URL"),
        ("redis", not shutil.which("redis-server"), "needs redis-server on PATH"),
        ("initdb", not find_initdb(), "needs PostgreSQL's initdb on PATH"),
        ("pgbouncer", not find_pgbouncer(), "needs pgbouncer on PATH"),
        ("sqlite", postgres, "is about SQLite, and DATABASE_URL is set"),
    ]
    for item in items:
        for marker, unmet, reason in needs:
            if unmet and item.get_closest_marker(marker):
                item.add_marker(pytest.mark.skip(reason=reason))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _forbid_skip((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _forbid_skip((yield), collector.config)


def _forbid_skip(report, config):
    if report.skipped and config.getoption("--full"):
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
        report.outcome = "failed"
        report.longrepr = f"Under --full every test must run and pass. {reason}"
        # pytest does not count a failure that is still marked as expected.
        vars(report).pop("wasxfail", None)
    return report
