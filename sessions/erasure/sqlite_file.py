"""Takes deleted text out of SQLite's file and its write-ahead log.

`secure_delete` zeroes a deleted row, but not the copies that it left in a page's unused space when
it moved between pages, nor what was deleted without that setting. Only VACUUM removes those.
"""

import logging
import sqlite3
import time
from contextlib import closing

from django.db import connection

from agentserve.config import get_config

logger = logging.getLogger("agentserve.erasure")

# Writers wait while either statement does, so it gives way to a long reader such as a backup.
_BUSY_SECONDS = 0.25
_REST_PER_SECOND = 9
_REST_AFTER_ERROR = 60


class Compactor:
    """It leaves the database free for nine tenths of the time, however many users are erased."""

    def __init__(self) -> None:
        self._rest_until = 0.0

    def run(self) -> bool:
        """Return whether it was done. Otherwise, call it again."""
        if connection.vendor != "sqlite":
            return True
        if (began := time.monotonic()) < self._rest_until:
            return False
        rest, path = 0.0, connection.settings_dict["NAME"]
        try:
            with closing(sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None)) as database:
                # The first checkpoint shows whether a VACUUM would only make the log grow.
                if not _empty_log(database):
                    return False
                _vacuum(database)
                return _empty_log(database)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                logger.error("Erased text may remain in the database's file: %s", error)
                rest = _REST_AFTER_ERROR
            return False
        finally:
            now = time.monotonic()
            self._rest_until = now + max(rest, (now - began) * _REST_PER_SECOND)


def _empty_log(database: sqlite3.Connection) -> bool:
    database.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()  # It keeps nobody waiting.
    [(busy, _, _)] = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    return not busy


def _vacuum(database: sqlite3.Connection) -> None:
    sizes = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    [(size,)] = database.execute(sizes).fetchall()
    if size <= get_config().max_vacuum_bytes:
        database.execute("VACUUM")
    else:
        logger.warning(
            "The database is over AGENTSERVE_MAX_VACUUM_BYTES, so pieces of erased text may remain "
            "in its file. Stop the server and run VACUUM to remove them."
        )
