"""Asks a yes-or-no question in a command that has the flag `--yes`."""

import signal
import sys

from dsh_core.wording import printable, tell


def confirm(question: str, *, yes: bool) -> bool:
    """Read the answer from standard input. Anything but a yes is a no, and is said to be one."""
    if yes:
        return True
    print(f"{printable(question)} [y/N] ", end="", flush=True)
    # dsh's own handler waits for the event loop, which does not run while this reads.
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        answer = sys.stdin.buffer.readline(100) if sys.stdin else b""
    finally:
        signal.signal(signal.SIGINT, handler)
    if not (answer and sys.stdin.isatty()):
        print(flush=True)
    if answer.strip().lower() in (b"y", b"yes"):
        return True
    tell("nothing was changed." + ("" if answer else " To agree without a question, add --yes."))
    return False
