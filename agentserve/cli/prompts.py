"""Prompts for secrets and for confirmations."""

import os
import select
import sys

from agentserve.cli.terminal import UsageError, note
from agentserve.text.text_files import NotTextError, decode_text

_PASTE_PAUSE_SECONDS = 0.1


def read_hidden(*labels: str) -> list[str]:
    """One value a label. From a pipe, one value is all of the input, and several are its lines."""
    if sys.stdin.isatty():
        return [_text(_unechoed(f"{label}: ")).rstrip("\n") for label in labels]
    text = _text(sys.stdin.buffer.read()).removesuffix("\n")
    values = text.split("\n") if len(labels) > 1 else [text]
    if len(values) != len(labels):
        raise UsageError(
            f"{len(labels)} names need {len(labels)} lines on standard input, and it has "
            f"{len(values)}. Set a value of several lines by itself."
        )
    return values


def confirmed(question: str) -> bool:
    """Only a person at a terminal can say yes."""
    if not sys.stdin.isatty():
        return False
    note(f"{question} [y/N] ", end="")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _unechoed(prompt: str) -> bytes:
    """Read a line and whatever was pasted with it: `getpass` keeps only a key's first line."""
    import termios
    import tty

    terminal = sys.stdin.fileno()
    usual, quiet = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
    quiet[tty.LFLAG] &= ~termios.ECHO
    try:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, quiet)
        note(prompt, end="")
        typed = os.read(terminal, 2**16)
        # A paste's last line may have no line break, which a terminal would wait for.
        tty.setcbreak(terminal, termios.TCSANOW)
        while select.select([terminal], [], [], _PASTE_PAUSE_SECONDS)[0] and (
            more := os.read(terminal, 2**16)
        ):
            typed += more
        return typed
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, usual)
        note()


def _text(content: bytes) -> str:
    try:
        return decode_text(content)
    except NotTextError:
        advice = "Save it as UTF-8, or encode binary data as base64."
        raise UsageError(f"The input is not UTF-8 text. {advice}") from None
