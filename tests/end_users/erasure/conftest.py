import io
import re
from zipfile import ZipFile

import pytest

from tests.servers import eventually

DUMP = """
from django.db import connection
with connection.cursor() as cursor:
    for table in connection.introspection.table_names():
        cursor.execute(f'SELECT * FROM "{table}"')
        for row in cursor.fetchall():
            print(table, row)
"""


def places_with(site, pattern):
    """The tables, and the files of the state root, in which a pattern is found."""
    rows = site.run_python(DUMP).split("\n")
    found = {row.split()[0] for row in rows if re.search(pattern, row)}
    for path in site.state_root.rglob("*"):
        try:
            if path.is_file() and re.search(pattern.encode(), path.read_bytes()):
                found.add(path.relative_to(site.state_root).parts[0])
        except FileNotFoundError:
            continue
    return found


def assert_gone(site, pattern):
    try:
        eventually(lambda: not places_with(site, pattern), seconds=30)
    except AssertionError:
        assert places_with(site, pattern) == set()


def unzip(response):
    assert (response.status_code, response.headers["Content-Type"]) == (200, "application/zip")
    with ZipFile(io.BytesIO(response.content)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


@pytest.fixture(scope="package")
def clinic(users_site, backend_token):
    """The clinic's backend, acting for nobody."""
    return users_site.agent("clinic", backend_token)
