"""Migrates a restored database, ends what was unfinished in it, and prints how many turns."""

from agentserve import bootstrap

if __name__ == "__main__":
    bootstrap.prepare()

    from agentserve.backup.unfinished import end_unfinished

    print(end_unfinished())
