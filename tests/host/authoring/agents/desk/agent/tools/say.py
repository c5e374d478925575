import logging
import multiprocessing
import os
import subprocess
import sys
import warnings

from agentserve import Context, tool


@tool
def say(ctx: Context, how: str) -> None:
    """Put something out."""
    key = ctx.secrets["DESK_KEY"]
    if how == "print":
        print("one", end=" ")
        print("line", key)
        for letter in f"slowly {key}\n":
            print(letter, end="", flush=True)
        print("to errors", file=sys.stderr)
        print("no end", end="")
    elif how == "log":
        ctx.log.debug("too fine")
        ctx.log.info("Refunded %s", key, extra={"order": "A1", "cents": 5, "agent": "other"})
        logging.getLogger("library").info("too chatty")
        logging.getLogger("library").warning("running low", stack_info=True)
        warnings.warn("old way", stacklevel=1)
    elif how == "descriptors":
        os.write(1, b"x" * (2**16 - 10) + key.encode() + b" after a full pipe\n")
        subprocess.run(["echo", f"from a child {key}"], check=True)
        fork = multiprocessing.get_context("fork").Process(target=print, args=["from a fork"])
        fork.start()
        fork.join()
    elif how == "stop":
        breakpoint()
    else:
        raise ValueError(f"{key} was refused")
