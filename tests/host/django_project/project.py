"""A team's Django project, with an agent in its folder `support/`."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.cli.shell import environment
from tests.servers import ok

SOURCE = Path(__file__).parent / "source"


def files(**changes):
    """The project's files by name. A change is a text, a pair of old and new text, or None."""
    found = {
        path.relative_to(SOURCE).as_posix(): path.read_text()
        for path in SOURCE.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    for name, change in changes.items():
        if isinstance(change, tuple):
            assert change[0] in found[name]
        found[name] = found[name].replace(*change) if isinstance(change, tuple) else change
    return {name: text for name, text in found.items() if text is not None}


def write(folder, **changes):
    for name, text in files(**changes).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def migrate(database, python=sys.executable):
    """The team makes its tables itself."""
    database.parent.mkdir(parents=True, exist_ok=True)
    command = [python, "-B", SOURCE / "manage.py", "migrate", "--run-syncdb"]
    env = environment({"DATABASE_FILE": str(database)})
    subprocess.run(command, env=env, check=True, capture_output=True)
    return database


def items(database):
    with closing(sqlite3.connect(database)) as connection:
        return [item for (item,) in connection.execute("select item from shop_order order by id")]


def result(agent, tool, /, **input):
    answer = ok(agent.call(tool, input))
    assert not answer["isError"], answer
    return answer["result"]
