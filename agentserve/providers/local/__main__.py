"""`python -m agentserve.providers.local [NAME]` prepares a model ahead of its first message."""

import argparse
import sys

from agentserve.providers.local import sources
from agentserve.providers.types import ModelError


def main() -> None:
    parser = argparse.ArgumentParser(description="Download a local model and print its path.")
    parser.add_argument("name", nargs="?", default="", help="the text after `local:`")
    name = parser.parse_args().name
    try:
        sources.require_extra()
        from agentserve.providers.local.prepare import prepare

        print(prepare(sources.parse(name), lambda text: print(text, file=sys.stderr)))
    except ModelError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
