"""The cluster's first process: `python -P -m agentserve.jobs.cluster NODE`.

It leads a process group. A line on standard input lets running jobs finish; the end of standard
input, which is how the server's death shows, kills the group. django-q2 forks, so this process
starts no thread and holds no connection: a job's worker starts a session writer of its own.
"""

import logging
import os
import select
import signal
import sys

import django

from agentserve import logs
from agentserve.garbage_collection import collect_rarely

logger = logging.getLogger("agentserve.jobs")


def _serve(node: str, commands: int) -> None:
    from django_q.cluster import Cluster

    from agentserve.jobs.broker import NodeBroker

    cluster = Cluster(NodeBroker(node))
    # django-q2's own handler waits for the jobs, and meanwhile nobody would watch the server.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    cluster.start()
    while cluster.sentinel.is_alive():
        if select.select([commands], [], [], 0.1)[0]:
            if not os.read(commands, 1):
                return
            cluster.stop_event.set()


def main() -> None:
    # Jobs and their subprocesses must not read the supervisor's commands.
    commands = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    collect_rarely()
    django.setup()
    with logs.capture_output():
        try:
            _serve(sys.argv[1], commands)
        except Exception:
            logger.exception("The job cluster failed")
        finally:
            os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
