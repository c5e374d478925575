"""What a server leaves out of its start."""

import psutil
import pytest


@pytest.mark.sqlite
def test_a_server_on_sqlite_does_not_load_postgresqls_driver(site):
    libraries = [each.path for each in psutil.Process(site.server.pid).memory_maps()]
    assert any("pydantic_core" in path for path in libraries)
    assert not any("psycopg" in path for path in libraries)
