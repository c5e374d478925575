"""Migrates a restored database, ends what was unfinished in it, and prints how many turns."""

from agentserve import bootstrap
from agentserve.garbage_collection import collect_rarely

if __name__ == "__main__":
    collect_rarely()
    bootstrap.prepare()

    from agentserve.backup.unfinished import end_unfinished

    print(end_unfinished())
