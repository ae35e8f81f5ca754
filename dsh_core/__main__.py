"""The entry point of `dsh` and `python -m dsh_core`."""

import gc
import io
import os
import sys


def main() -> None:
    # Imports and session logs make many objects and few cycles, so look for cycles less often.
    # The zeros let older objects take their turn as soon as before, so that none piles up.
    gc.set_threshold(100_000, 0, 0)
    if sys.flags.optimize > 1:
        problem = "dsh: tools need their docstrings, which Python has been told to drop."
        sys.exit(f"{problem} Run dsh without -OO and without PYTHONOPTIMIZE.")
    _replace_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    from dsh_core.launcher import run

    code = run(sys.argv[1:])
    gc.freeze()  # everything is closed by now, so the interpreter need not look for cycles again
    sys.exit(code)


def _replace_closed_streams() -> None:
    """After `2>&-`, the next file to be opened would become stderr, even a session's log."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, stream := open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)


if __name__ == "__main__":
    main()
