"""The entry point of `dsh` and `python -m dsh_core`."""

import gc
import io
import sys


def main() -> None:
    # Imports and session logs make many objects and few cycles, so look for cycles less often.
    # The zeros let older objects take their turn as soon as before, so that none piles up.
    gc.set_threshold(100_000, 0, 0)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    from dsh_core.launcher import run

    code = run(sys.argv[1:])
    gc.freeze()  # everything is closed by now, so the interpreter need not look for cycles again
    sys.exit(code)


if __name__ == "__main__":
    main()
