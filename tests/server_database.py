"""Lets the test process use the ORM on the database of a server that it started."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

from django.db import ConnectionHandler, connections


def call_on_database(url, state_root, function):
    """Call a function on a thread whose ORM uses a server's database, and return its result."""
    name = urlsplit(url).path[1:] if url else state_root / "db.sqlite3"

    def call():
        handler = ConnectionHandler({"default": connections.settings["default"] | {"NAME": name}})
        with closing(handler.create_connection("default")) as connection:
            # pytest-django patches this method to keep tests off the test process's own database.
            connection.ensure_connection = lambda: None
            connection.connect()
            connections["default"] = connection
            return function()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(call).result()
