import sys
from pathlib import Path

from agentserve.garbage_collection import collect_rarely


def main() -> None:
    collect_rarely()

    from agentserve import cli

    cli.main()


if __name__ == "__main__":
    # `python -m` puts the working folder first, where an agent's evals/ would hide ours.
    if not sys.flags.safe_path and Path(sys.path[0], "agent").is_dir():
        del sys.path[0]
    main()
